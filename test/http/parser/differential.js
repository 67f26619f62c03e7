import { deepStrictEqual, ok } from 'node:assert';
import { engineAnswers, engineRequests } from './engine-reader.js';
import { nodeAnswers, nodeRequests } from './node-reader.js';

export const DIRECTIONS = {
  requests: { generate: (messages) => messages.requests(), engine: engineRequests, node: nodeRequests },
  answers: { generate: (messages) => messages.answer(), engine: engineAnswers, node: nodeAnswers },
};

/** Where Node stops with an error and the engine may go on. The gateway passes none of these on. */
const NODE_IS_STRICTER = [
  // A URL with a fragment straight after its host. Only the path is passed on.
  { error: /url server/, input: /:\/\/[^/? ]*#/ },
  // Spaces around a chunk's extensions (section 7.1.1), and before the colon in an answer (section 5.1).
  { error: /chunk/i, input: /[0-9a-f](?:[ \t]+;|;.*[ \t])/i },
  { error: /header/i, input: /^(?:\r\n)*HTTP.*\r\n[^\s:]+[ \t]+:/s },
  // A later minor version.
  { error: /version/, input: /HTTP\/1\.[2-9]/ },
  // Node lets an interim answer, or a trailer, end the connection. The engine drops both.
  {
    error: /^Data after/,
    input: /^HTTP\/1\.0 1|^(?:HTTP\/1\.1 1|0+\b).*\r\n(?:.+\r\n)*connection:.*close/im,
  },
];

/** RFC 9112 allows a tab after these values. Node refuses it, or takes an answer's chunks for its body. */
const TAB_AFTER_FRAMING = /^(?:content-length|transfer-encoding):.*\t *\r$/im;

function checkCuts(engine, text, whole) {
  // Bytes that can never be a head may be refused before the head's end, so only the messages must agree.
  const check = (pieces) => deepStrictEqual({ ...engine(pieces), isRefused: whole.isRefused }, whole);
  check([...text]);
  for (let at = 1; at < text.length; at++) check([text.slice(0, at), text.slice(at)]);
}

/** Throws unless the engine reads `text` alike however it is cut, and as Node does. Says if the two were compared. */
export async function compare({ engine, node }, text, { isValid = false } = {}) {
  try {
    const whole = engine([text]);
    checkCuts(engine, text, whole);
    if (isValid) ok(!whole.isRefused && whole.messages.length > 0, 'a valid message was not accepted');
    if (whole.messages.length === 0) return false;
    const accepted = text.slice(0, whole.length);
    if (!isValid && TAB_AFTER_FRAMING.test(accepted)) return false;
    const reference = await node(accepted);
    if (
      NODE_IS_STRICTER.some(({ error, input }) => error.test(reference.error ?? '') && input.test(accepted))
    )
      return false;
    deepStrictEqual({ messages: whole.messages, error: undefined }, reference);
    return !whole.isRefused;
  } catch (error) {
    throw new Error(`for ${JSON.stringify(text)}: ${error.message}`, { cause: error });
  }
}
