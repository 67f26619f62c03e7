import { Refusal } from '../../../contract/refusal.js';

const MAGIC = Buffer.from('k8s\0');
/** The field of Kubernetes' envelope that holds the object. */
const RAW = 2;
const WIRE = { varint: 0, bytes: 2 };

/** Undefined unless the body is in Kubernetes' protobuf encoding, which kubectl sends from version 1.32. */
export function protobufObjectIn(body: Buffer): Buffer | undefined {
  if (!body.subarray(0, MAGIC.length).equals(MAGIC)) return undefined;
  return fieldsOf(body.subarray(MAGIC.length)).get(RAW) ?? Buffer.alloc(0);
}

/** The strings and the messages in a message, by their numbers. */
export function fieldsOf(message: Buffer = Buffer.alloc(0)): Map<number, Buffer> {
  const fields = new Map<number, Buffer>();
  let at = 0;
  const varint = (): number => {
    for (let value = 0, scale = 1; at < message.length; scale *= 128) {
      const byte = message[at++] as number;
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw malformed();
  };
  while (at < message.length) {
    const [tag, value] = [varint(), varint()];
    if (tag % 8 === WIRE.varint) continue;
    if (tag % 8 !== WIRE.bytes || !(value <= message.length - at)) throw malformed();
    fields.set(Math.floor(tag / 8), message.subarray(at, at + value));
    at += value;
  }
  return fields;
}

function malformed(): Refusal {
  return new Refusal(400, 'parse', 'the body is not valid protobuf');
}
