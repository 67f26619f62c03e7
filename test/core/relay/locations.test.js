import { describe, expect, test } from 'vitest';
import { parseAddress } from '../../../dist/contract/address.js';
import { mapLocation } from '../../../dist/core/relay/paths.js';

const FIRST = '/dataplane/clusters/ws/instances/app';
const SECOND = '/apis/subresources.sluice.dev/v1alpha1/instances/app';

describe('mapLocation', () => {
  const pod = { origin: 'http://pod:80', basePath: '' };
  const follow = (rest, upstreamPath, location, start = FIRST) =>
    new URL(
      mapLocation(location, pod, upstreamPath, parseAddress(start + rest)),
      `http://gw/outer${start}${rest}`,
    ).href;

  test.each([
    ['/v', '/', '/login', '/v/login'],
    ['/v', '/', 'login', '/v/login'],
    ['/v', '/', `${FIRST}/v/login`, '/v/login'],
    ['/v/', '/app', '/app', '/v'],
    ['/v/a//b', '/app', 'http://pod/app/c?d#e', '/v/c?d#e'],
    ['/v/a/b', '/app/', '../c', '/v/c'],
    ['/v', '/', '/.//evil.example', '/v//evil.example'],
  ])('from %s under %s, %s leads to %s', (rest, upstreamPath, location, expected) => {
    expect(follow(rest, upstreamPath, location)).toBe(`http://gw/outer${FIRST}${expected}`);
  });

  test('keeps the component of the second form', () => {
    expect(follow('/v?component=web', '/', '/a?b', SECOND)).toBe(
      `http://gw/outer${SECOND}/v/a?b&component=web`,
    );
  });

  test.each(['/application', 'https://example.com/app/x', '//example.com/app', 'http://['])(
    'leaves %s alone',
    (location) => {
      expect(mapLocation(location, pod, '/app', parseAddress(`${FIRST}/v`))).toBe(location);
    },
  );
});
