import type { FilesSettings, Rule } from '../../config/schema.js';
import { type Caller, type Identity, sha256, type TokenCaller } from '../../contract/caller.js';
import type { Manifest } from '../../contract/dot-path.js';
import { noSuchObject, type ObjectRef } from '../../contract/object-ref.js';
import { forbidden, GET, type Permission, resourceOf } from '../../contract/permission.js';
import { messageOf, Refusal } from '../../contract/refusal.js';
import { readToken } from '../../support/documents.js';
import type { Authorizer } from '../authorizer.js';
import type { ObjectStore } from '../object-store.js';
import { UNTIL_CHANGED_MS } from './directory.js';
import { FileCache, isTransient } from './file-cache.js';

type User = FilesSettings['users'][number];

/** The users in the config, each with a token file and rules. */
export class FilesAuthorizer implements Authorizer {
  readonly ttlMs = UNTIL_CHANGED_MS;
  private usersByTokenHash = new Map<string, User>();
  private readonly tokens = new FileCache(readToken);
  /** A token file has changed and could not be read yet, so an unknown token may be a good one. */
  private isBehind = false;
  private listener: (() => void) | undefined;

  constructor(
    private readonly users: readonly User[],
    private readonly store: ObjectStore,
  ) {}

  async readAs(caller: TokenCaller, ref: ObjectRef): Promise<Manifest> {
    const { name, rules } = this.userOf(caller);
    if (!rulesAllow(rules, ref, GET)) throw forbidden(name, ref, GET);
    const object = await this.store.object(ref);
    if (!object) throw noSuchObject(ref);
    return object;
  }

  async allows(caller: Caller, ref: ObjectRef, permission: Permission): Promise<boolean> {
    return rulesAllow(this.userOf(caller).rules, ref, permission);
  }

  /** The token's hash stands for a UID, so that a session ends when its token is withdrawn. */
  async identify(caller: TokenCaller): Promise<Identity> {
    return { user: this.userOf(caller).name, uid: caller.key, groups: [], extra: {} };
  }

  onChange(listener: () => void): void {
    this.listener = listener;
  }

  /** Deleting or emptying a token file withdraws the token, so no last good state is kept here. */
  async reload(onProblem: (error: Error) => void): Promise<void> {
    if (!(await this.tokens.refresh(this.users.map((user) => user.tokenFile)))) return;
    const users = new Map<string, User>();
    this.isBehind = false;
    for (const [index, user] of this.users.entries()) {
      try {
        const token = this.tokens.get(user.tokenFile);
        if (!/^[!-~]+$/.test(token))
          throw new Error(`${user.tokenFile}: must hold one token, in ASCII with no spaces`);
        const key = sha256(token);
        const twin = users.get(key);
        if (twin) throw new Error(`holds the token of user "${twin.name}"; give each user their own`);
        users.set(key, user);
      } catch (error) {
        this.isBehind ||= isTransient(error);
        const { cause } = error as Error;
        onProblem(new Error(`files.users[${index}].tokenFile: ${messageOf(error)}`, { cause }));
      }
    }
    this.usersByTokenHash = users;
    this.listener?.();
  }

  private userOf(caller: Caller): User {
    const user = this.usersByTokenHash.get(
      caller.type === 'token' ? caller.key : (caller.identity.uid ?? ''),
    );
    if (!user && this.isBehind)
      throw new Refusal(503, 'authorize', 'the gateway cannot read a changed token file just now; try again');
    if (!user) throw new Refusal(401, 'authorize', 'no user has this token');
    return user;
  }
}

/** Matches as Kubernetes RBAC does: `instances` does not cover `instances/exec`, and `instances/*` is no wildcard. */
function rulesAllow(rules: readonly Rule[], ref: ObjectRef, permission: Permission): boolean {
  const resource = resourceOf(ref, permission);
  return rules.some(
    (rule) =>
      covers(rule.verbs, permission.verb) &&
      covers(rule.apiGroups ?? ['*'], ref.kind.group) &&
      (covers(rule.resources, resource) ||
        (permission.subresource !== undefined && rule.resources.includes(`*/${permission.subresource}`))) &&
      (!rule.resourceNames?.length || (ref.name !== '' && rule.resourceNames.includes(ref.name))) &&
      (!rule.namespaces || (ref.namespace !== undefined && rule.namespaces.includes(ref.namespace))),
  );
}

function covers(listed: readonly string[], value: string): boolean {
  return listed.includes(value) || listed.includes('*');
}
