import type { ClosingCause, ServerOptions } from '../server.js';
import type { HeadBudget } from './head-budget.js';
import type { ServerConnection } from './http1-connection.js';

/** What a connection needs of its server. */
export interface ConnectionOwner {
  readonly options: ServerOptions;
  readonly heads: HeadBudget;
  /** The first request has come. */
  onProven(connection: ServerConnection): void;
  onLimit(cause: ClosingCause): void;
  onClosed(connection: ServerConnection): void;
}
