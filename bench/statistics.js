export function percentile(values, rank) {
  return values.toSorted((a, b) => a - b)[Math.max(0, Math.ceil((values.length * rank) / 100) - 1)];
}

export const median = (values) => percentile(values, 50);
