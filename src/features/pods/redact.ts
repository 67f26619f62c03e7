import { isIP } from 'node:net';

/** As long as a termination message can be. */
export const MAX_MESSAGE_LENGTH = 4096;
const WORD = /[-\w]+(?:\.[-\w]+)*/g;
const IPV4 = /(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)/g;
const MAY_BE_IPV6 = /(?<![\w:])[\da-f]{0,4}:[\da-f:.]{0,43}[\da-f:](?!\w)/gi;
/** For nodes other than the Pod's own. */
const NAMED_NODE = /\b((?:on|to|from) node |assigned \S+ to )"?[-\w]+(?:\.[-\w]+)*"?/gi;

/** A message of Kubernetes', less its nodes and IP addresses. */
export function redact(
  message: string | undefined,
  nodes: readonly (string | undefined)[] = [],
): string | undefined {
  // A colon after an IPv6 address looks like a part of it.
  const address = (text: string): string => {
    const found = [text, text.replace(/:$/, '')].find(isIP);
    return found ? text.replace(found, '<address>') : text;
  };
  return message
    ?.slice(0, MAX_MESSAGE_LENGTH)
    .replace(MAY_BE_IPV6, address)
    .replace(IPV4, address)
    .replace(NAMED_NODE, '$1\0')
    .replace(WORD, (word) => (nodes.includes(word) ? '\0' : word))
    .replaceAll('\0', '<node>');
}
