import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { NODE_PORT } from './workloads.js';

export function serviceTests({ cluster, wait }) {
  test('a node port leads to a Pod of its Service', async () => {
    const { items } = await cluster().mustCall('GET', '/api/v1/nodes');
    const [{ address }] = items[0].status.addresses;
    expect(await wait(() => text(connect(NODE_PORT, address)).catch(() => ''))).toBe('welcome\n');
  });
}
