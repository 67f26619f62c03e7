export const PLAIN_PROTOCOL = 'tunnel.sluice.dev';
export const CHANNEL_PROTOCOL = 'v4.channel.k8s.io';

export const MAX_MESSAGE_BYTES = 2 * 1024 * 1024;
/** In the plain protocol, the text message that is a half-close. */
export const END_OF_STREAM = 'eof';

/** In the channel protocol, a message's first byte. */
export const DATA_CHANNEL = 0;
export const ERROR_CHANNEL = 1;

/** RFC 6455, section 7.4.1. */
export const CLOSE = {
  normal: 1000,
  goingAway: 1001,
  unsupported: 1003,
  noCode: 1005,
  /** There was no close frame. */
  cut: 1006,
  policy: 1008,
  error: 1011,
};

/** On the agent's exec port: a tunnel in the plain protocol, to `?port=` on its loopback. */
export const LOOPBACK_PATH = '/loopback';
