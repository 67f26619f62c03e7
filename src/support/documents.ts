import { readFile } from 'node:fs/promises';
import { LineCounter, parseAllDocuments } from 'yaml';
import { messageOf } from '../contract/refusal.js';

/** A file's text, without a byte-order mark. */
export async function readText(file: string): Promise<string> {
  const bytes = await readFile(file).catch((error: NodeJS.ErrnoException) => {
    throw new Error(`${file}: cannot be read (${error.code})`, { cause: error.code });
  });
  return decodeText(bytes, file);
}

export function decodeText(bytes: Uint8Array, file: string): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${file}: is not UTF-8 text; save it as UTF-8`);
  }
}

/** A token file's text, trimmed. */
export async function readToken(file: string): Promise<string> {
  const token = (await readText(file)).trim();
  if (token === '') throw new Error(`${file}: is empty; it must hold a token`);
  return token;
}

/** The documents of a YAML or JSON file, less the empty ones. Errors never quote it: it may hold Secrets. */
export function parseDocuments(text: string, file: string): unknown[] {
  try {
    const documents = /\.json$/i.test(file) ? parseJson(text) : parseYaml(text);
    return documents.filter((document) => document !== null);
  } catch (error) {
    throw new Error(`${file}: ${messageOf(error)}`);
  }
}

/** JSON is YAML, but this parser reads ten thousand manifests a hundred times faster. */
function parseJson(text: string): unknown[] {
  try {
    return text.trim() === '' ? [] : [JSON.parse(text)];
  } catch (error) {
    const position = /at position (\d+)/.exec(messageOf(error))?.[1];
    const line = position ? `line ${text.slice(0, Number(position)).split('\n').length}: ` : '';
    throw new Error(`${line}is not valid JSON (one value, with no comments or trailing commas)`);
  }
}

function parseYaml(text: string): unknown[] {
  const lineCounter = new LineCounter();
  const options = { lineCounter, merge: true, prettyErrors: false, logLevel: 'error' } as const;
  // YAML counts a lone CR as a line break, but this parser would let a comment run on past it.
  return parseAllDocuments(text.replace(/\r\n?/g, '\n'), options).map((document) => {
    const [error] = document.errors;
    if (!error) return document.toJS();
    // What follows a colon in these messages is the offending text.
    throw new Error(`line ${lineCounter.linePos(error.pos[0]).line}: ${error.message.split(': ')[0]}`);
  });
}
