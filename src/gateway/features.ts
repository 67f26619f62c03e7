// Every feature. They start, and their hooks run, in order of name.
export { blocking } from '../features/blocking/index.js';
export { describe } from '../features/describe/index.js';
export { exec } from '../features/exec/index.js';
export { faros } from '../features/faros/index.js';
export { files } from '../features/files/index.js';
export { grpc } from '../features/grpc/index.js';
export { idle } from '../features/idle/index.js';
export { passthrough } from '../features/passthrough/index.js';
export { podView } from '../features/pod-view/index.js';
export { pods } from '../features/pods/index.js';
export { previews } from '../features/previews/index.js';
export { proxy } from '../features/proxy/index.js';
export { tokens } from '../features/tokens/index.js';
export { tunnel } from '../features/tunnel/index.js';
