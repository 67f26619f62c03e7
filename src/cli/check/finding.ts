/** One line of `sluice check`. What could not be tried is `skip`, and never a pass. */
export interface Finding {
  readonly status: 'ok' | 'warn' | 'FAIL' | 'skip';
  readonly subject: Subject;
  readonly text: string;
  readonly fix?: string | undefined;
}

export type Subject =
  'config' | 'files' | 'certificate' | 'api-server' | 'crd' | 'template' | 'right' | 'aggregation' | 'pod';

interface Findings {
  ok(text: string): Finding;
  warn(text: string, fix?: string): Finding;
  fail(text: string, fix: string): Finding;
  skip(text: string, fix?: string): Finding;
}

export function findingsAbout(subject: Subject): Findings {
  const of =
    (status: Finding['status']) =>
    (text: string, fix?: string): Finding => ({ status, subject, text, fix });
  return { ok: of('ok'), warn: of('warn'), fail: of('FAIL'), skip: of('skip') };
}
