import { promisify } from 'node:util';
import {
  credentials,
  Metadata,
  makeGenericClientConstructor,
  Server,
  ServerCredentials,
} from '@grpc/grpc-js';

const method = (name, requestStream, responseStream) => ({
  path: `/test.Echo/${name}`,
  requestStream,
  responseStream,
  requestSerialize: Buffer.from,
  responseSerialize: Buffer.from,
  requestDeserialize: String,
  responseDeserialize: String,
});

/** One method of each kind. Its messages are text. */
const ECHO = {
  unary: method('Unary', false, false),
  upload: method('Upload', true, false),
  download: method('Download', false, true),
  chat: method('Chat', true, true),
};
const EchoClient = makeGenericClientConstructor(ECHO, 'Echo');

export function metadataOf(entries) {
  const metadata = new Metadata();
  for (const [name, value] of Object.entries(entries)) if (value) metadata.set(name, value);
  return metadata;
}

/** A gRPC server that keeps its calls. A test may replace a method. */
export async function startGrpcWorkload(host = '127.0.0.1') {
  const server = new Server();
  const workload = {
    host,
    calls: [],
    unary: ({ request }, answer) => answer(null, `got ${request}`),
    upload: async (call, answer) => answer(null, (await call.toArray().catch(() => [])).join('+')),
    download(call) {
      for (const letter of call.request) call.write(letter);
      call.end();
    },
    chat: (call) => call.on('data', (message) => call.write(`got ${message}`)).on('end', () => call.end()),
    stop: () => server.forceShutdown(),
  };
  const noting = (name) => (call, answer) => {
    workload.calls.push(call);
    workload[name](call, answer);
  };
  server.addService(ECHO, Object.fromEntries(Object.keys(ECHO).map((name) => [name, noting(name)])));
  workload.port = await promisify(server.bindAsync).call(
    server,
    `${host}:0`,
    ServerCredentials.createInsecure(),
  );
  return workload;
}

export function grpcClient(url, ca) {
  const security = ca ? credentials.createSsl(Buffer.from(ca)) : credentials.createInsecure();
  const name = ca && { 'grpc.ssl_target_name_override': 'localhost' };
  return new EchoClient(new URL(url).host, security, { 'grpc.enable_http_proxy': 0, ...name });
}
