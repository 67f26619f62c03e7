import { DAY } from '../../config/fields.js';
import { API_GROUP, API_VERSION } from '../../contract/address.js';
import { type Caller, type UserCaller, userCaller } from '../../contract/caller.js';
import { allVerbs, checkMethod } from '../../contract/contract.js';
import { field, jsonIn, textAt } from '../../contract/dot-path.js';
import { locate, noSuchObject, type ObjectRef, workspaceOf } from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';
import { accountOf, checkAccount } from '../../contract/service-account.js';
import { checkNotSluiceToken, type TokenScope } from '../../contract/token-scope.js';
import type { Call } from '../../core/call/call.js';
import { type Entry, relaysNothing, showStatus } from '../../core/call/entry.js';
import type { Core } from '../../core/core.js';
import { findContract } from '../../core/decision/checks.js';
import type { DecisionContext } from '../../core/decision/context.js';
import { authorizeRead } from '../../core/decision/decide.js';
import { readWholeBody } from '../../core/relay/request-body.js';
import { timestampOf } from '../../protocol/request-body.js';
import type { TokenSpec } from '../../protocol/tokens.js';
import { clock } from '../../support/clock.js';
import { newId, parseId } from './ids.js';
import { publicAddressOf } from './public-address.js';
import { MAX_SKEW_MS, type Revocations } from './revocations/revocations.js';
import type { settings } from './settings.js';
import { specParser } from './spec.js';
import type { Tokens } from './tokens.js';

const PATH =
  /^(?:\/clusters\/([^/]+))?\/apis\/subresources\.sluice\.dev\/v1alpha1\/tokenrequests(?:\/([^/?]+))?\/?(?:\?|$)/;
const MAX_BODY_BYTES = 16 * 1024;
/** In a WebSocket's subprotocol it takes a third more, and a request's head may have 64 KiB. */
const MAX_TOKEN_CHARS = 24 * 1024;

/** Where tokens are made and revoked. Only the body names an object, so the handler finishes the decision. */
export class TokenRequests implements Entry {
  readonly authenticate: Entry['authenticate'];
  readonly headers = relaysNothing;
  readonly showError = showStatus;
  private readonly parseSpec: ReturnType<typeof specParser>;

  constructor(
    private readonly core: Core<typeof settings>,
    private readonly tokens: Tokens,
    private readonly revocations: Revocations,
  ) {
    this.authenticate = core.authenticate;
    this.parseSpec = specParser(core.config.identitySeconds);
  }

  readonly matches: Entry['matches'] = ({ target }) => PATH.test(target);

  readonly locate: Entry['locate'] = (call) => {
    const { target, method, upgrade } = call.head;
    const [, named, id] = PATH.exec(target) ?? [];
    const workspace = workspaceOf(named, this.core.config.catalog);
    call.workspace = workspace;
    return async (caller) => {
      checkMethod({ type: 'status', methods: [id ? 'DELETE' : 'POST'] }, 'this address', method, upgrade);
      checkNotSluiceToken(caller, id ? 'revoke a token' : 'make a token');
      const maker = await this.core.planner.read(caller, workspace, () => this.makerOf(caller, workspace));
      return {
        type: 'token',
        serve: () => (id ? this.revoke(call, maker, id) : this.make(call, caller, maker, workspace)),
      };
    };
  };

  private async makerOf(caller: Caller, workspace: string): Promise<UserCaller> {
    const { authorizer } = this.core.source;
    if (caller.type === 'token') return userCaller(await authorizer.identify(caller, workspace));
    // Not every API server passes the uid on, and only that tells a ServiceAccount from a later one of its name.
    const name = caller.identity.uid ? undefined : accountOf(caller);
    const account = name && authorizer.serviceAccount ? await authorizer.serviceAccount(name) : 'unknown';
    if (account === 'unknown') return caller;
    checkAccount(caller, account, Infinity);
    return userCaller({ ...caller.identity, uid: textAt(account, 'metadata.uid') });
  }

  private async make(call: Call, caller: Caller, maker: UserCaller, workspace: string): Promise<void> {
    const { config, planner } = this.core;
    const spec = this.parseSpec(await readWholeBody(call, MAX_BODY_BYTES, config.limits.headSeconds * 1000));
    const ref = locateIn(call, spec, workspace, this.core);
    const object =
      ref && (await planner.read(caller, workspace, (context) => this.bind(maker, ref, spec, context)));

    const issuedAt = await this.revocations.timeOfIssue(maker);
    const endAfter = (seconds: number): number =>
      Math.min(Math.floor(clock.wallTime() / 1000 + seconds) * 1000, endOfCredential(caller));
    const expiresAt = endAfter(spec.expirationSeconds);
    if (expiresAt <= clock.wallTime()) throw new Refusal(401, 'authenticate', 'your own token has expired');
    const streamsEndAt = object ? expiresAt : endAfter(config.identitySeconds);
    const id = newId({ list: this.revocations.listOf(maker), issuedAt, expiresAt: streamsEndAt });
    const scope = { id, workspace, object, verbs: spec.verbs };
    const token = this.tokens.seal({ identity: maker.identity, scope, issuedAt, expiresAt, streamsEndAt });
    if (token.length > MAX_TOKEN_CHARS)
      throw new Refusal(
        400,
        'limit',
        `your identity, with ${maker.identity.groups.length} groups, is too large for a token`,
      );

    const status = {
      token,
      id,
      expirationTimestamp: timestampOf(expiresAt),
      ...(await publicAddressOf(config)),
    };
    const request = { apiVersion: `${API_GROUP}/${API_VERSION}`, kind: 'TokenRequest', metadata: {} };
    call.notes = { madeTokenId: id };
    if (call.isOpen)
      call.respondJson(
        201,
        JSON.stringify({ ...request, spec: { ...spec, resource: ref?.kind.resource }, status }),
      );
  }

  /** As the token's own calls will be decided, so that one which could not work is not made. */
  private async bind(
    maker: UserCaller,
    ref: ObjectRef,
    { verbs }: TokenSpec,
    context: DecisionContext,
  ): Promise<TokenScope['object']> {
    await authorizeRead(maker, ref, context);
    // Past the cache: a token is often made just after its object.
    const object = await this.core.source.store.object(ref);
    if (!object) throw noSuchObject(ref);
    if (verbs) {
      const offered = new Set(allVerbs(await findContract(ref, object, context)).map(([{ verb }]) => verb));
      const unknown = verbs.find((verb) => !offered.has(verb));
      if (unknown !== undefined)
        throw new Refusal(
          400,
          'contract',
          `"${ref.name}" has no verb "${unknown}"; it has ${[...offered].join(', ')}`,
        );
    }
    const { kind, namespace, name } = ref;
    return { resource: kind.resource, namespace, name, uid: textAt(object, 'metadata.uid') };
  }

  private async revoke(call: Call, maker: UserCaller, id: string): Promise<void> {
    const token = parseId(id, this.revocations.listOf(maker));
    const latest = clock.wallTime() + MAX_SKEW_MS;
    if (!token || token.issuedAt > latest || token.expiresAt > latest + DAY * 1000)
      throw new Refusal(404, 'authorize', 'you have made no token with this id');
    call.notes = { revokedTokenId: id };
    await this.revocations.revoke(token);
    const status = { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Success', code: 200 };
    if (call.isOpen) call.respondJson(200, JSON.stringify(status));
  }
}

/** The object that the token is for, if it is for one. */
function locateIn(call: Call, spec: TokenSpec, workspace: string, { config }: Core): ObjectRef | undefined {
  const { name, namespace, resource = 'instances' } = spec;
  if (name === undefined) return undefined;
  if (namespace !== undefined && spec.resource === undefined)
    throw new Refusal(400, 'parse', 'spec.resource is required');
  const rest = { component: undefined, verb: undefined, prefix: '', tail: '', query: '' };
  call.address = { workspace, namespace, resource, name, componentInQuery: false, ...rest };
  return locate(call.address, config.catalog);
}

/** The `exp` of a JWT, which the source has just accepted. No other credential shows its end. */
function endOfCredential(caller: Caller): number {
  const [, payload = ''] = caller.type === 'token' ? caller.token.split('.') : [];
  const seconds = field(jsonIn(Buffer.from(payload, 'base64url').toString()), 'exp');
  return typeof seconds === 'number' ? Math.floor(seconds) * 1000 : Infinity;
}
