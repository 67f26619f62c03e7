import { expect, test } from 'vitest';
import { secret, service, slice } from '../manifests.js';
import { expectRefusal } from '../refusals.js';

const forgeries = {
  'another runtime namespace': [
    ({ instance }) => (instance.status.runtimeNamespace = 'victim'),
    'confine',
    /runtimeNamespace/,
  ],
  'a Service elsewhere': [
    ({ instance }) => (instance.status.serviceRef = { name: 'loot', namespace: 'victim' }),
    'confine',
    /serviceRef/,
  ],
  'a Secret elsewhere': [
    ({ instance }) => (instance.status.controlSecretRef = { name: 'loot', namespace: 'victim' }),
    'confine',
    /controlSecretRef/,
  ],
  'a path for a name': [
    ({ instance }) => (instance.status.serviceRef.name = '../../victim/services/loot'),
    'resolve',
    /serviceRef.name/,
  ],
  'no ref': [({ instance }) => delete instance.status.serviceRef, 'resolve', /status.serviceRef is not set/],
  'a missing Service': [
    ({ instance }) => (instance.status.serviceRef.name = 'loot'),
    'confine',
    /"loot" does not exist/,
    503,
  ],
  'a missing Secret': [
    ({ instance }) => (instance.status.controlSecretRef.name = 'loot'),
    'confine',
    /"loot" does not exist/,
    503,
  ],
  'a token that is still empty': [({ secret }) => (secret.data.token = ''), 'confine', /no text/, 503],
  'a missing port': [({ service }) => service.spec.ports.shift(), 'confine', /no TCP port "http"/],
  'an ExternalName': [
    ({ service }) => Object.assign(service.spec, { type: 'ExternalName', externalName: 'loot.victim.svc' }),
    'confine',
    /ExternalName/,
  ],
  'a Secret of another type': [({ secret }) => (secret.type = 'example.com/credential'), 'confine', /Opaque/],
  'a token with a line break': [
    ({ secret }) => (secret.data.token = btoa('a\r\nX-Evil: 1')),
    'confine',
    /one line/,
  ],
};

export function confinement(getWorld) {
  test.each(Object.entries(forgeries))('refuses %s', async (_name, [edit, step, cause, code = 409]) => {
    const world = getWorld();
    const victim = await world.workload();
    await world.apply([
      service('loot', 'victim'),
      secret('loot', 'victim', 'loot'),
      slice('loot', 'victim', 'loot', victim),
    ]);
    const app = await world.add({ edit });
    expectRefusal(await world.send(app.at('/api')), code, step, cause);
    expect([...victim.requests, ...app.workload.requests]).toEqual([]);
  });
}
