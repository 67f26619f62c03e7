import { afterAll } from 'vitest';
import { cleanUp, scratch } from './processes.js';

// The client keeps its tokens there.
process.env.XDG_CACHE_HOME = scratch();

// Hooks run in reverse, so this comes after a test file's own.
afterAll(cleanUp);
