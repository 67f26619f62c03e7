/** An object as an API server or a manifest gives it. Nothing about its shape is assumed. */
export type Manifest = Readonly<Record<string, unknown>>;

export function isRecord(value: unknown): value is Manifest {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Text from a peer as JSON, or undefined: an error page need not be JSON. */
export function jsonIn(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Undefined for an object that a tenant has nested too deeply to be written out. */
export function jsonOf(value: unknown): string | undefined {
  try {
    return JSON.stringify(value);
  } catch {
    return undefined;
  }
}

/** One field. Own properties only, so that `constructor` or `__proto__` finds nothing. */
export function field(value: unknown, key: string): unknown {
  return isRecord(value) && Object.hasOwn(value, key) ? (value[key] ?? undefined) : undefined;
}

/** The value at a path such as `status.serviceRef`, or undefined. */
export function walk(root: unknown, path: string): unknown {
  return path.split('.').reduce(field, root);
}

export function textAt(root: unknown, path: string): string | undefined {
  const value = walk(root, path);
  return typeof value === 'string' ? value : undefined;
}

/** Not a path, since an annotation's name has dots. */
export function annotationOf(object: unknown, name: string): unknown {
  return field(walk(object, 'metadata.annotations'), name);
}

export function listAt(root: unknown, path: string): readonly unknown[] {
  const value = walk(root, path);
  return Array.isArray(value) ? value : [];
}
