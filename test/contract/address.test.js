import { posix } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseAddress } from '../../dist/contract/address.js';
import { Refusal } from '../../dist/contract/refusal.js';
import { joinPath } from '../../dist/core/relay/paths.js';

const seeded = { seed: 20_261_225, numRuns: 5000 };
const FIRST = '/dataplane/clusters/ws/instances/app';
const SECOND = '/apis/subresources.sluice.dev/v1alpha1/instances/app';
const textOf = (...pieces) =>
  fc.array(fc.constantFrom(...pieces), { maxLength: 8 }).map((parts) => parts.join(''));

function parsed(url) {
  try {
    return parseAddress(url);
  } catch (error) {
    expect(error).toBeInstanceOf(Refusal);
    return undefined;
  }
}

describe('parseAddress', () => {
  test.each([
    [FIRST, { workspace: 'ws', name: 'app', verb: undefined }],
    [`${FIRST}/`, { verb: undefined, tail: '' }],
    [`${FIRST}/components/web/log/a/?x`, { component: 'web', verb: 'log', tail: '/a/', query: '?x' }],
    [
      `${FIRST}/proxy/components/web/log`,
      { component: undefined, verb: 'proxy', tail: '/components/web/log' },
    ],
    [`${SECOND}/log?a=%20&component=web&b`, { workspace: undefined, component: 'web', query: '?a=%20&b' }],
    [`${SECOND}/log?components=1`, { component: undefined, query: '?components=1' }],
    [
      '/clusters/ws/apis/subresources.sluice.dev/v1alpha1/namespaces/ns/apps/a/log',
      { workspace: 'ws', namespace: 'ns' },
    ],
  ])('%s', (url, expected) => expect(parseAddress(url)).toMatchObject(expected));

  test.each([
    [`${SECOND}/log?component=a&component=b`, 400],
    ['/dataplane/clusters/ws/instances/../log', 400],
    ['/dataplane/clusters/ws/instances/a%2Fb/log', 400],
    [`/dataplane/clusters/ws/instances/${'n'.repeat(254)}`, 400],
    [`${FIRST}/../other/log`, 400],
    [`${FIRST}/proxy/%c0%ae%c0%ae/`, 400],
    [`${FIRST}/proxy/%25%32%65%u002e`, 400],
    [`${FIRST}//log`, 404],
    [`http://elsewhere${FIRST}/log`, 404],
  ])('%s is %i', (url, code) => expect(() => parseAddress(url)).toThrow(expect.objectContaining({ code })));

  test('any text gives an address or a refusal', () => {
    const urls = fc.tuple(fc.constantFrom('', FIRST, SECOND), fc.string({ unit: 'binary' }));
    fc.assert(
      fc.property(urls, ([start, rest]) => void parsed(start + rest)),
      seeded,
    );
  });

  test('a harmless tail and query come out byte for byte', () => {
    const harmless = textOf('a', '/', '%2F', '%20', '%zz', ';', '+', '...', 'x.y', '\xe9');
    const property = fc.property(fc.constantFrom(FIRST, SECOND), harmless, harmless, (start, tail, query) => {
      expect(parseAddress(`${start}/proxy/${tail}?${query}`)).toMatchObject({
        tail: `/${tail}`,
        query: `?${query}`,
      });
    });
    fc.assert(property, seeded);
  });

  test('no accepted tail leaves the upstream path, however a server reads it', () => {
    const decode = (path) =>
      path.replace(/%([0-9a-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16)));
    const readings = [
      decode,
      (path) => path.replaceAll('\\', '/'),
      (path) => path.replace(/;[^/]*/g, ''),
      (path) => path.split(/[#\0]/)[0],
      (path) => new URL(`http://host${path}`).pathname,
    ];
    const tails = textOf(
      '.',
      '..',
      '/',
      '/',
      '\\',
      '%2e',
      '%2E',
      '%2f',
      '%5c',
      '%25',
      '%252e',
      '2e',
      ';',
      '%3b',
      '#',
      '%00',
      '%09',
      'a',
    );
    const server = fc.array(fc.constantFrom(...readings), { maxLength: 4 });
    let accepted = 0;
    const property = fc.property(tails, server, (tail, steps) => {
      const address = parsed(`${FIRST}/api/${tail}`);
      if (!address) return;
      accepted++;
      const seen = steps.reduce((path, step) => step(path), joinPath('/v1', address.tail));
      expect(posix.normalize(seen)).toMatch(/^\/v1(\/|$)/);
    });
    fc.assert(property, { ...seeded, numRuns: 20_000 });
    expect(accepted).toBeGreaterThan(5000);
  });
});
