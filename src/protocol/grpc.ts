/** Not gRPC-Web, which is made for HTTP/1.1. */
const CONTENT_TYPE = /^application\/grpc(?:$|[+;])/i;

interface Head {
  readonly method: string;
  readonly headers: { first(name: string): string | undefined };
}

export function isGrpcCall({ method, headers }: Head): boolean {
  return method === 'POST' && CONTENT_TYPE.test(headers.first('content-type') ?? '');
}
