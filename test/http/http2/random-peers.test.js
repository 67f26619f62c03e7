import { connect } from 'node:net';
import { beforeAll, describe, expect, test } from 'vitest';
import { SHOWING_FREED_MEMORY } from '../../support/gateway/gateway.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { FLAG, PREFACE, requestFrame } from '../../support/net/http2.js';
import { picker, RandomPeer } from '../../support/net/random-peer.js';
import { startTcp } from '../../support/net/tcp.js';

const CALLS = 2500;
const MAX_ROUNDS = 5;
const OUTCOMES = ['completed', 'cut'];
const world = useFilesWorld();

describe.each([1, 2])('between callers and a workload that act at random, with the seed %i', (seed) => {
  let gateway;
  const outcomes = () => gateway.records().map(({ outcome }) => outcome);
  beforeAll(async () => {
    const pick = picker(seed);
    const workload = await startTcp(world, (socket) => new RandomPeer(socket, pick, true).run());
    const app = await world.add({
      backends: [workload],
      edit: ({ service }) => (service.spec.ports[0].appProtocol = 'grpc'),
    });
    // So that calls are cut from inside the sessions' own callbacks.
    gateway = await world.addGateway(
      { limits: { bufferedMiBPerCaller: 1, bufferedMiB: 2 } },
      { env: SHOWING_FREED_MEMORY },
    );
    let calls = 0;

    function call(peer, id) {
      const method = pick('GET', 'HEAD', 'POST', 'POST');
      const isEnded = method !== 'POST';
      const more = pick([], [['content-type', 'application/grpc']], [['expect', '100-continue']]);
      const token = pick('', ...Array(9).fill(world.tokens.owner));
      peer.streams.set(id, { id, isEnded, sent: 0 });
      peer.socket.write(
        requestFrame(id, method, app.at('/proxy/x'), token, more, isEnded ? FLAG.END_STREAM : 0),
      );
    }

    async function keepCalling() {
      while (calls < CALLS) {
        const socket = connect(gateway.port, '127.0.0.1');
        socket.write(PREFACE);
        const peer = new RandomPeer(socket, pick, false);
        let count = 0;
        await peer.run(() => (calls++ < CALLS ? call(peer, 2 * count++ + 1) : socket.destroy()));
      }
    }
    // Few calls get through such peers whole, and the seed does not fix their timing.
    const hasSeenAll = () => OUTCOMES.every((outcome) => outcomes().includes(outcome));
    for (let round = 0; round < MAX_ROUNDS && !hasSeenAll(); round++, calls = 0)
      await Promise.all(Array.from({ length: 5 }, keepCalling));
  });

  test('calls are served, and others cut', () => {
    expect(outcomes()).toEqual(expect.arrayContaining(OUTCOMES));
  });

  test.each(['sluice_open_requests', 'sluice_buffered_bytes'])('%s returns to 0', (name) =>
    expect.poll(() => gateway.metric(name)).toBe(0),
  );

  test('the gateway logs no error', () => {
    expect([gateway.stderr, gateway.logs().filter(({ level }) => level === 'error')]).toEqual(['', []]);
  });
});
