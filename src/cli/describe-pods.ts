import type { IndexedContainer, IndexedPod } from '../protocol/index-document.js';
import { durationInWords } from '../support/duration.js';
import { oneLine, printTable } from './terminal.js';

/** A table of the Pods, one of their containers, and a line for each that does not start. */
export function printPods(pods: readonly IndexedPod[]): void {
  console.log();
  if (pods.length === 0) {
    console.log('There are no Pods.');
    return;
  }
  printTable([['POD', 'REPLICA', 'READY', 'STATUS', 'AGE'], ...pods.map((pod) => podRow(pod, pods.length))]);
  console.log();
  const containers = pods.flatMap((pod) => pod.containers.map((each) => [pod.name, ...containerRow(each)]));
  printTable([['POD', 'CONTAINER', 'STATE', 'RESTARTS', 'LAST-EXIT', 'PORTS'], ...containers]);
  const problems = pods.flatMap(problemsOf);
  if (problems.length > 0) console.log(`\n${problems.map(oneLine).join('\n')}`);
}

function podRow(pod: IndexedPod, count: number): string[] {
  const { name, replica, ready, status, createdAt = '' } = pod;
  const age = durationInWords(Date.now() - Date.parse(createdAt));
  return [pod.default && count > 1 ? `${name} (default)` : name, replica, ready ? 'yes' : 'no', status, age];
}

function containerRow({ name, type, state, reason, restarts, exitCode, ports }: IndexedContainer): string[] {
  return [
    type ? `${name} (${type})` : name,
    reason ? `${state}: ${reason}` : state,
    `${restarts}`,
    `${exitCode ?? '-'}`,
    ports.map(({ name, port }) => (name ? `${name}=${port}` : port)).join() || '-',
  ];
}

function problemsOf({ name, message, containers }: IndexedPod): string[] {
  const ofContainers = containers.flatMap((each) =>
    each.message ? [`${name}, container ${each.name}: ${each.message}`] : [],
  );
  return message ? [`${name}: ${message}`, ...ofContainers] : ofContainers;
}
