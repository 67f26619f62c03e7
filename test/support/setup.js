import { afterAll } from 'vitest';
import { cleanUp } from './processes.js';

// Hooks run in reverse, so this comes after a test file's own.
afterAll(cleanUp);
