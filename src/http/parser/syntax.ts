// The grammar of RFC 9110 and RFC 9112, as parts of regular expressions. Each character is one byte.

export const TOKEN = "[!#$%&'*+\\-.^_`|~0-9A-Za-z]+";
export const FIELD_VALUE = '[\\t\\x20-\\x7e\\x80-\\xff]*';
export const FIELD_LINE = `${TOKEN}:${FIELD_VALUE}`;

export const CR = 0x0d;
export const LF = 0x0a;

/** Bytes that are not HTTP/1.1, or that two programs could read in different ways. */
export class ParseError extends Error {
  constructor(
    message: string,
    /** What a server answers. */
    readonly status: 400 | 414 | 431 | 501 = 400,
  ) {
    super(message);
  }
}
