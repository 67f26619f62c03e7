import type { ControlToken } from '../environment.js';
import type { Workdir } from '../sync/workdir.js';
import { Guard } from './guard.js';
import { type Bytes, bytesOf } from './handle.js';
import { namesIn, type Place, walk } from './walk.js';

/** Whether a link at the end of a path is followed. One on the way always is. */
type LastLink = 'follow' | 'keep';

/** The working directory, as `/files` reaches it. Paths are relative, and have no `..`. */
export class Tree {
  private readonly tokenFile: Bytes;

  /** `root` is a real path. */
  constructor(
    readonly root: string,
    readonly token: ControlToken,
    private readonly workdir: Workdir,
  ) {
    // Not `resolve`, which would cancel a `..` against a link.
    this.tokenFile = bytesOf(token.file.startsWith('/') ? token.file : `${process.cwd()}/${token.file}`);
  }

  /** The caller must close it. */
  find(path: string, last: LastLink): Place {
    return walk(bytesOf(this.root), namesIn(bytesOf(path)), last === 'follow', new Guard(this.tokenFile));
  }

  async visit<Result>(
    path: string,
    last: LastLink,
    task: (place: Place) => Result | Promise<Result>,
  ): Promise<Result> {
    const place = this.find(path, last);
    try {
      return await task(place);
    } finally {
      place.close();
    }
  }

  /** No other change or sync comes between the task's checks and its work. It calls `begin` once its checks have passed. */
  change<Result>(
    path: string,
    last: LastLink,
    task: (place: Place, begin: () => void) => Result | Promise<Result>,
  ): Promise<Result> {
    return this.workdir.betweenSyncs((begin) => this.visit(path, last, (place) => task(place, begin)));
  }
}
