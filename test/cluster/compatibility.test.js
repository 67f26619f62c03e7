import { readFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { atLeast, fixture, fixturePath, RELEASES } from '../compatibility/releases.js';
import { renderChart } from '../support/cluster/chart.js';
import { runSluice, scratch, write } from '../support/processes.js';

// These need helm, but no API server.
describe.each(RELEASES)('%s', (release) => {
  describe.each(Object.entries(fixture(release, 'chart.yaml')))('values/%s.yaml', (name, expectations) => {
    const file = `values/${name}.yaml`;
    let objects;
    beforeAll(async () => {
      const stored = readFileSync(fixturePath(release, file), 'utf8');
      const upgradeStep = fixture(release, file).set ?? [];
      objects = await renderChart('sluice', stored, ...upgradeStep.flatMap((value) => ['--set', value]));
    });
    const named = (id) => objects.filter(({ kind, metadata }) => `${kind}/${metadata.name}` === id);
    const config = () => named('ConfigMap/sluice')[0].data['gateway.yaml'];

    test.each(Object.entries(expectations))('gives %s', (_name, { object, is, pod, settings }) => {
      if (pod) expect(named('Deployment/sluice')[0].spec.template).toEqual(atLeast(pod));
      else if (settings) expect(parse(config())).toEqual(atLeast(settings));
      else expect(named(object)).toEqual(atLeast([is]));
    });

    test('passes all of its config to the gateway', () => {
      expect(parse(config())).toEqual(atLeast(fixture(release, file).config));
    });

    test('gives a config that the gateway accepts', async () => {
      const manifests = ['template', 'instance'].map((kind) =>
        fixturePath(RELEASES[0], `manifests/demo/${kind}.yaml`),
      );
      const rendered = await runSluice([
        'render',
        ...manifests,
        '--config',
        write(scratch(), 'gateway.yaml', config()),
      ]);
      expect(rendered).toMatchObject({ stdout: expect.stringContaining('instances/demo'), stderr: '' });
    });
  });
});
