import { isIP } from 'node:net';

/** As long as a termination message can be. */
export const MAX_MESSAGE_LENGTH = 4096;
const WORD = /[-\w]+(?:\.[-\w]+)*/g;
const IPV4 = /(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d)/g;
const MAY_BE_IPV6 = /(?<![\w:])[\da-f]{0,4}:[\da-f:.]{0,43}[\da-f:](?!\w)/gi;
/** Stands for a node until the end, since a node may be named "node". */
const NODE = '\0';

/** How Kubernetes and its autoscalers speak of other nodes, of other Pods, and of the node's own files. */
const PHRASES: readonly (readonly [RegExp, string])[] = [
  [
    /\b((?:on|to|from) node "?|node (?:name )?"|assigned \S+ to |node(?:claim)?s?\/)[-\w]+(?:\.[-\w]+)*/gi,
    `$1${NODE}`,
  ],
  [/\b(used by pod\(s\)) .*/g, '$1 <pod>'],
  [/\b(Preempted by (?:pod )?)(?!a )\S+/g, '$1<pod>'],
  [/\bcommand "(?:[^"\\]|\\.)*" timed out/g, 'command timed out'],
  [/\/(?:var\/lib|var\/run|run)\/(?:kubelet|containerd|containers|crio|netns)\/[^\s"':]*/g, '<path>'],
];

export type IsNode = (word: string) => boolean;

/** A message of Kubernetes', less its nodes and IP addresses. */
export function redact(message: string | undefined, isNode: IsNode): string | undefined {
  if (message === undefined) return undefined;
  let text = message
    .slice(0, MAX_MESSAGE_LENGTH)
    .replace(MAY_BE_IPV6, hideAddress)
    .replace(IPV4, hideAddress);
  for (const [phrase, replacement] of PHRASES) text = text.replace(phrase, replacement);
  return text.replace(WORD, (word) => (isNode(word) ? NODE : word)).replaceAll(NODE, '<node>');
}

/** A colon after an IPv6 address looks like a part of it. */
function hideAddress(text: string): string {
  const found = [text, text.replace(/:$/, '')].find(isIP);
  return found ? text.replace(found, '<address>') : text;
}
