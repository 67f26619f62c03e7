import type { z } from 'zod';
import type { Checked, Config, ConfigPart, NoSettings } from '../config/config.js';
import type { Contract } from '../contract/contract.js';
import type { Core, Plugin } from './core.js';
import type { Install, Right } from './rights.js';

/** All that plugs into the core. Every key but `start` also serves the operator's commands, where no gateway runs. */
export interface Feature<Shape extends z.ZodRawShape = NoSettings, OfKind extends z.ZodRawShape = NoSettings>
  extends ConfigPart<Shape, OfKind> {
  /** Undefined if the settings turn it off. It then costs nothing. */
  start(core: Core<Shape>): Plugin | undefined | Promise<Plugin | undefined>;
  /** The types of its plans that can be streams, each of which has a series in `sluice_open_streams`. */
  readonly streamTypes?: readonly string[];
  /** What the gateway's credential needs for it. `sluice check` looks for these. */
  rights?(install: Install & { readonly config: Checked<Shape> }): Iterable<Right>;
  /** What `start` would fail on. `sluice check` tries it. */
  preflight?(config: Config & Checked<Shape>): Preflight | undefined;
  /** What it makes of a contract, for `sluice render` and `sluice check`. */
  explain?(
    contract: Contract,
    config: Config,
  ): { readonly text?: string; readonly problem?: string } | undefined;
}

export interface Preflight {
  run(): Promise<unknown>;
  readonly success: string;
  readonly fix: string;
}
