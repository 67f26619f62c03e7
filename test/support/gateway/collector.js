// An OTLP/HTTP receiver. It reads the protobuf by its field numbers, with none of OpenTelemetry's code.
import { buffer } from 'node:stream/consumers';
import { until } from '../processes.js';
import { startWorkload } from './workload.js';

const FIXED_BYTES = { 1: 8, 5: 4 };
const [VARINT, FAILED] = [0, 2];

export async function startCollector() {
  const collector = await startWorkload();
  const handle = async (request, response) => {
    const body = await buffer(request);
    collector.text += body.toString('latin1');
    collector.spans.push(...spansIn(body));
    response.writeHead(200, { 'Content-Type': 'application/x-protobuf' }).end();
  };
  return Object.assign(collector, {
    handle,
    spans: [],
    /** All that it was sent. */
    text: '',
    /** The environment of a gateway that exports to it, with little delay. */
    env: (more) => ({
      env: {
        ...process.env,
        OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${collector.port}`,
        OTEL_BSP_SCHEDULE_DELAY: '20',
        ...more,
      },
    }),
    /** The spans of the call that has this `X-Request-Id`, once its own has come. */
    async traceOf(id) {
      const { traceId } = await until(
        () => collector.spans.find((span) => span.attributes['sluice.id'] === id),
        20_000,
      );
      return collector.spans.filter((span) => span.traceId === traceId);
    },
  });
}

function spansIn(request) {
  return (fieldsOf(request)[1] ?? []).map(fieldsOf).flatMap(({ 1: [resource], 2: scopes }) =>
    scopes
      .flatMap((scope) => fieldsOf(scope)[2].map(fieldsOf))
      .map((span) => ({
        traceId: span[1][0].toString('hex'),
        id: span[2][0].toString('hex'),
        parentId: span[4]?.[0].toString('hex'),
        name: span[5][0].toString(),
        attributes: attributesOf(span[9]),
        hasFailed: fieldsOf(span[15][0])[3]?.[0] === FAILED,
        resource: attributesOf(fieldsOf(resource)[1]),
      })),
  );
}

function attributesOf(pairs = []) {
  return Object.fromEntries(
    pairs.map(fieldsOf).map(({ 1: [key], 2: [value] }) => {
      const { 1: text, 3: integer } = fieldsOf(value);
      return [key.toString(), text?.[0].toString() ?? integer?.[0]];
    }),
  );
}

/** The values of a message, by field number. */
function fieldsOf(bytes) {
  const fields = {};
  let offset = 0;
  const varint = () => {
    const byte = bytes[offset++];
    return byte >= 0x80 ? (byte & 0x7f) + 0x80 * varint() : byte;
  };
  const take = (length) => {
    offset += length;
    return bytes.subarray(offset - length, offset);
  };
  while (offset < bytes.length) {
    const tag = varint();
    fields[tag >> 3] ??= [];
    fields[tag >> 3].push((tag & 7) === VARINT ? varint() : take(FIXED_BYTES[tag & 7] ?? varint()));
  }
  return fields;
}
