export const WEBSOCKET_HEADERS = {
  Connection: 'Upgrade',
  Upgrade: 'websocket',
  'Sec-WebSocket-Version': 13,
  'Sec-WebSocket-Key': btoa('0123456789abcdef'),
};

/** A client's frame. `first` is its first byte: the FIN bit, reserved bits and opcode. */
export function clientFrame(first, payload, mask = Buffer.of(1, 2, 3, 4)) {
  const { length } = payload;
  const size =
    length < 126
      ? [0x80 | length]
      : length < 65_536
        ? [0xfe, length >> 8, length]
        : [0xff, 0, 0, 0, 0, length >> 24, length >> 16, length >> 8, length];
  return Buffer.concat([
    Buffer.of(first, ...size),
    mask,
    payload.map((byte, index) => byte ^ mask[index % 4]),
  ]);
}
