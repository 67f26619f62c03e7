import type { Refusal, RefusalCode } from '../../contract/refusal.js';
import type { RawHeaders } from '../../http/message.js';

const CODES = {
  INVALID_ARGUMENT: 3,
  DEADLINE_EXCEEDED: 4,
  NOT_FOUND: 5,
  PERMISSION_DENIED: 7,
  RESOURCE_EXHAUSTED: 8,
  FAILED_PRECONDITION: 9,
  UNIMPLEMENTED: 12,
  INTERNAL: 13,
  UNAVAILABLE: 14,
  UNAUTHENTICATED: 16,
};

const CODE_OF: Record<RefusalCode, keyof typeof CODES> = {
  400: 'INVALID_ARGUMENT',
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  404: 'NOT_FOUND',
  405: 'UNIMPLEMENTED',
  408: 'DEADLINE_EXCEEDED',
  409: 'FAILED_PRECONDITION',
  410: 'FAILED_PRECONDITION',
  412: 'FAILED_PRECONDITION',
  413: 'RESOURCE_EXHAUSTED',
  414: 'RESOURCE_EXHAUSTED',
  416: 'INVALID_ARGUMENT',
  417: 'INVALID_ARGUMENT',
  429: 'RESOURCE_EXHAUSTED',
  431: 'RESOURCE_EXHAUSTED',
  500: 'INTERNAL',
  501: 'UNIMPLEMENTED',
  502: 'UNAVAILABLE',
  503: 'UNAVAILABLE',
  504: 'DEADLINE_EXCEEDED',
};

/** The refusal as the fields that end a gRPC call. */
export function statusOf({ code, message }: Refusal, headers: Record<string, string>): RawHeaders {
  // By way of bytes, since encodeURI throws on half of a surrogate pair.
  const text = encodeURI(Buffer.from(message).toString()).replaceAll('%20', ' ');
  return ['grpc-status', `${CODES[CODE_OF[code]]}`, 'grpc-message', text, ...Object.entries(headers).flat()];
}
