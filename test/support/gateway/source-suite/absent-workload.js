import { beforeAll, describe, expect, test } from 'vitest';
import { template } from '../manifests.js';
import { expectRefusal } from '../refusals.js';

export function absentWorkload(getWorld) {
  let world;
  let dead;
  beforeAll(async () => {
    world = getWorld();
    dead = await world.add();
    await dead.workload.stop();
  });

  test('no ready endpoint is a 503', async () => {
    const agentless = template('agentless');
    delete agentless.spec.dataPlane.endpoints.log;
    await world.apply([agentless]);
    const unready = await world.add({
      template: 'agentless',
      edit: ({ slice }) => (slice.endpoints[0].conditions = { ready: false }),
    });
    expectRefusal(await world.send(unready.at('/api')), 503, 'confine', /no ready endpoint/);
  });

  describe.each(['/api', '/log'])('a dead endpoint behind %s', (verb) => {
    test('is a 502 that does not name its address', async () => {
      const answer = await world.send(dead.at(verb));
      expectRefusal(answer, 502, 'relay', /workload/);
      expect(answer.text).not.toContain(world.host);
    });

    test.each(['application/yaml', 'application/vnd.kubernetes.protobuf'])(
      'gives the same answer to a caller who accepts %s',
      async (Accept) => {
        const { text } = await world.send(dead.at(verb));
        expect((await world.send(dead.at(verb), { headers: { Accept } })).text).toBe(text);
      },
    );
  });
}
