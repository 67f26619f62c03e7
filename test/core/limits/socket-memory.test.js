// Real sockets and the kernel's own tables. Only the cgroup is made up: test/node/memory.test.js has a real one.
import { describe, expect, onTestFinished, test } from 'vitest';
import { SocketMemory } from '../../../dist/core/limits/socket-memory.js';
import { readKernelBuffers } from '../../../dist/http/kernel-buffers.js';
import { useClockedWorld } from '../../support/gateway/use-world.js';
