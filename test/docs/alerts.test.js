import { expect, test } from 'vitest';
import { ALERTS } from '../support/cluster/alerts.js';
import { proseOf, tablesIn } from '../support/docs/markdown.js';

test('the guide lists the alerts as the rule file has them', () => {
  const { rows } = tablesIn(proseOf('docs/guides/monitor.md')).find(
    ({ headings }) => headings[0] === 'Alert',
  );
  expect(rows).toEqual(
    ALERTS.map(({ alert, labels, for: time, annotations: { summary, description } }) => [
      `\`${alert}\``,
      labels.severity,
      time,
      `${summary} ${description}`,
    ]),
  );
});
