import type { Logger } from 'pino';
import type { FilesSettings } from '../../config/schema.js';
import { type Caller, sha256, type TokenCaller } from '../../contract/caller.js';
import type { Manifest } from '../../contract/dot-path.js';
import { forbidden, GET, type Permission } from '../../contract/permission.js';
import { messageOf, Refusal } from '../../contract/refusal.js';
import { type Catalog, noSuchObject, type Subject } from '../../contract/subject.js';
import { readText, readToken } from '../../support/documents.js';
import type { Reach, Source } from '../source.js';
import { fingerprint, manifestFiles } from './directory.js';
import { Manifests } from './manifests.js';
import { rulesAllow } from './rules.js';

type User = FilesSettings['users'][number];
type OnProblem = (error: unknown) => void;

const MIN_POLL_MS = 50;
const PASSING_FAULTS = ['EMFILE', 'ENFILE', 'ENOMEM', 'EIO', 'ESTALE'];

/** Manifests in a directory and users in the config, for a host with no cluster. */
export class FilesSource implements Source {
  readonly reach: Reach = { type: 'as-written' };
  private manifests: Manifests;
  /** By the hash of their token. */
  private users = new Map<string, User>();
  private readonly seen = { manifests: '', tokens: '' };
  private changed: () => void = () => {};
  private timer: NodeJS.Timeout | undefined;
  private closed = false;

  private constructor(
    private readonly settings: FilesSettings,
    private readonly catalog: Catalog,
  ) {
    this.manifests = new Manifests(catalog);
  }

  static async open(
    settings: FilesSettings,
    catalog: Catalog,
    cacheSeconds: number,
    log: Logger,
  ): Promise<FilesSource> {
    const source = new FilesSource(settings, catalog);
    await source.readUsers((error) => {
      throw error;
    });
    await source.readManifests();
    source.poll(Math.max(cacheSeconds * 500, MIN_POLL_MS), log);
    return source;
  }

  async readAs(caller: TokenCaller, subject: Subject): Promise<Manifest> {
    const { name, rules } = this.userOf(caller);
    if (!rulesAllow(rules, subject, GET)) throw forbidden(name, subject, GET);
    const object = this.manifests.subject(subject);
    if (!object) throw noSuchObject(subject);
    return object;
  }

  async allows(caller: Caller, subject: Subject, permission: Permission): Promise<boolean> {
    return rulesAllow(this.userOf(caller).rules, subject, permission);
  }

  async userName(caller: TokenCaller): Promise<string> {
    return this.userOf(caller).name;
  }

  async read(subject: Subject): Promise<Manifest | undefined> {
    return this.manifests.subject(subject);
  }

  async template(name: string): Promise<Manifest | undefined> {
    return this.manifests.template(name);
  }

  async service(namespace: string, name: string): Promise<Manifest | undefined> {
    return this.manifests.find('services', namespace, name);
  }

  async endpointSlices(namespace: string, service: string): Promise<readonly Manifest[]> {
    return this.manifests.endpointSlices(namespace, service);
  }

  async secret(namespace: string, name: string): Promise<Manifest | undefined> {
    return this.manifests.find('secrets', namespace, name);
  }

  /** The operator's files are never written; the gateway's own memory of activity is all there is. */
  async markActivity(): Promise<void> {}

  onChange(listener: () => void): void {
    this.changed = listener;
  }

  async close(): Promise<void> {
    this.closed = true;
    clearTimeout(this.timer);
  }

  private userOf(caller: Caller): User {
    const user = this.users.get(caller.key);
    if (!user) throw new Refusal(401, 'authorize', 'no user has this token');
    return user;
  }

  private poll(intervalMs: number, log: Logger): void {
    const warn = (message: string): OnProblem => {
      return (error) => log.error({ error: messageOf(error) }, message);
    };
    const lockedOut = warn('a token file is unusable; its user is locked out');
    this.timer = setTimeout(async () => {
      // Apart, so that a broken manifest cannot keep a withdrawn token alive.
      await this.readUsers(lockedOut).catch(lockedOut);
      await this.readManifests().catch(warn('a manifest is broken; keeping the last good state'));
      if (!this.closed) this.poll(intervalMs, log);
    }, intervalMs);
  }

  private async hasChanged(what: keyof FilesSource['seen'], files: readonly string[]): Promise<boolean> {
    const before = this.seen[what];
    this.seen[what] = await fingerprint(files);
    return this.seen[what] !== before;
  }

  /** A read that failed for a passing reason is tried again at the next poll, though no file has changed. */
  private rethrow(what: keyof FilesSource['seen']): (error: Error) => never {
    return (error) => {
      if (PASSING_FAULTS.includes(String(error.cause))) this.seen[what] = '';
      throw error;
    };
  }

  private async readManifests(): Promise<void> {
    const files = await manifestFiles(this.settings.directory);
    if (!(await this.hasChanged('manifests', files))) return;
    const manifests = new Manifests(this.catalog);
    for (const file of files) manifests.addFile(file, await readText(file).catch(this.rethrow('manifests')));
    this.manifests = manifests;
    this.changed();
  }

  /** Deleting or emptying a token file withdraws the token, so no last good state is kept here. */
  private async readUsers(onProblem: OnProblem): Promise<void> {
    const tokenFiles = this.settings.users.map((user) => user.tokenFile);
    if (!(await this.hasChanged('tokens', tokenFiles))) return;
    const users = new Map<string, User>();
    for (const [index, user] of this.settings.users.entries()) {
      try {
        const token = await readToken(user.tokenFile).catch(this.rethrow('tokens'));
        if (!/^[!-~]+$/.test(token))
          throw new Error(`${user.tokenFile}: must hold one token, in ASCII with no spaces`);
        const key = sha256(token);
        const twin = users.get(key);
        if (twin) throw new Error(`holds the token of user "${twin.name}"; give each user their own`);
        users.set(key, user);
      } catch (error) {
        onProblem(new Error(`files.users[${index}].tokenFile: ${messageOf(error)}`));
      }
    }
    this.users = users;
    this.changed();
  }
}
