/** Where `sluice inject` mounts the control token. It marks the container that has the agent. */
export const TOKEN_MOUNT = '/var/run/secrets/sluice.dev';
