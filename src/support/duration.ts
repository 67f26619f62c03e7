const UNITS = [
  ['y', 365 * 86_400],
  ['d', 86_400],
  ['h', 3600],
  ['m', 60],
] as const;

/** In the largest unit of which there are at least two. */
export function durationInWords(milliseconds: number): string {
  const seconds = Math.max(0, milliseconds / 1000);
  if (Number.isNaN(seconds)) return '<unknown>';
  const [unit, length] = UNITS.find(([, length]) => seconds >= 2 * length) ?? ['s', 1];
  return `${Math.floor(seconds / length)}${unit}`;
}
