import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseLabelSelector } from '../../dist/contract/selectors.js';

const LABELS = { app: 'web', size: '3', empty: '' };

test.each([
  '',
  'app',
  '!tier',
  'app = web',
  'app==web,tier!=db',
  'app in (db, web),size>2',
  'tier notin (a)',
  'empty=',
  '!constructor',
])('"%s" matches', (selector) => expect(parseLabelSelector(selector)(LABELS)).toBe(true));

test.each(['tier', '!app', 'app!=web', 'app notin (db,web)', 'size<3', 'app>1', 'app,tier=', 'tier in ()'])(
  '"%s" does not match',
  (selector) => expect(parseLabelSelector(selector)(LABELS)).toBe(false),
);

test('no selector that is accepted undoes a term before it', () => {
  const piece = fc.constantFrom('app', 'web', ',', '(', ')', ' in ', ' notin ', '=', '!', ' ');
  const property = fc.property(fc.array(piece, { minLength: 1, maxLength: 7 }), (pieces) => {
    const selector = pieces.join('').trim();
    try {
      parseLabelSelector(selector);
    } catch (error) {
      return error.code === 400;
    }
    return selector === '' || !parseLabelSelector(`served=yes,${selector}`)(LABELS);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});
