import { expect, test } from 'vitest';
import { scopeOfRole } from '../../../dist/sources/kubernetes/watch/role-scope.js';

const KINDS = [{ group: 'apps', resource: 'deployments' }];
const rule = (apiGroups, resources, resourceNames) => ({
  apiGroups,
  resources,
  resourceNames,
  verbs: ['get'],
});
const many = Array.from({ length: 101 }, (_, index) => `app-${index}`);

test.each([
  ['the resource', [rule(['apps'], ['deployments'])], 'all'],
  ['a subresource', [rule(['apps'], ['deployments/exec'])], 'all'],
  ['a subresource of every resource', [rule(['apps'], ['*/exec'])], 'all'],
  ['every group and resource', [rule(['*'], ['*'])], 'all'],
  ['named objects', [rule(['apps'], ['deployments'], ['a']), rule(['*'], ['*'], ['b'])], ['a', 'b']],
  ['named objects, and then all', [rule(['apps'], ['*'], ['a']), rule(['apps'], ['*'], [])], 'all'],
  ['too many names', [rule(['apps'], ['deployments'], many)], 'all'],
  ['too long a name', [rule(['apps'], ['deployments'], ['x'.repeat(5000)])], 'all'],
  ['another group', [rule([''], ['deployments'])], []],
  ['another resource', [rule(['apps'], ['statefulsets'])], []],
  ['URLs alone', [{ nonResourceURLs: ['*'], verbs: ['*'] }], []],
  ['nothing', null, []],
])('the reach of a role that is about %s', (_name, rules, reach) => {
  expect(scopeOfRole({ rules }, KINDS)).toEqual(reach);
});
