import { chmodSync } from 'node:fs';

// tsc does not keep the executable bit, which running the command from a checkout needs.
chmodSync(new URL('../dist/cli.js', import.meta.url), 0o755);
