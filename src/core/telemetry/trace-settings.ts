import { readFileSync } from 'node:fs';

type Environment = Readonly<Record<string, string | undefined>>;

const SAMPLERS = ['always_on', 'always_off', 'traceidratio'];
const PARENT_BASED = 'parentbased_';
const PEM_FILES = ['CERTIFICATE', 'CLIENT_CERTIFICATE', 'CLIENT_KEY'];
/** The longest wait that a timer takes. */
const MAX_COUNT = 2 ** 31 - 1;

/** What OpenTelemetry's SDK does not read from the environment for itself. */
export interface TraceSettings {
  /** The share of calls that are sampled. */
  readonly ratio: number;
  /** Whether a caller whose own span is not sampled is left out. */
  readonly isParentBased: boolean;
  readonly batches: {
    readonly maxQueueSize: number | undefined;
    readonly maxExportBatchSize: number | undefined;
    readonly scheduledDelayMillis: number | undefined;
    readonly exportTimeoutMillis: number | undefined;
  };
}

/** Undefined if traces are off. Throws for a bad value, where the SDK would use its default and say nothing. */
export function traceSettingsIn(env: Environment): TraceSettings | undefined {
  const exporter = wordIn(env, 'OTEL_TRACES_EXPORTER');
  const endpoint = exporterVariable(env, 'ENDPOINT');
  if (wordIn(env, 'OTEL_SDK_DISABLED') === 'true' || exporter === 'none') return undefined;
  if (exporter === undefined && endpoint === undefined) return undefined;
  if (exporter !== undefined && exporter !== 'otlp')
    throw new Error(`OTEL_TRACES_EXPORTER must be otlp or none, not ${JSON.stringify(exporter)}`);
  checkExporter(env, endpoint);
  return {
    ...samplingIn(env),
    batches: {
      maxQueueSize: countIn(env, 'OTEL_BSP_MAX_QUEUE_SIZE'),
      maxExportBatchSize: countIn(env, 'OTEL_BSP_MAX_EXPORT_BATCH_SIZE'),
      scheduledDelayMillis: countIn(env, 'OTEL_BSP_SCHEDULE_DELAY'),
      exportTimeoutMillis: countIn(env, 'OTEL_BSP_EXPORT_TIMEOUT'),
    },
  };
}

function checkExporter(env: Environment, endpoint: string | undefined): void {
  const protocol = exporterVariable(env, 'PROTOCOL');
  if (protocol && wordIn(env, protocol) !== 'http/protobuf') {
    const fix = "set it to http/protobuf, and use the collector's HTTP port (usually 4318)";
    throw new Error(`${protocol} is ${JSON.stringify(env[protocol])}, which Sluice does not offer; ${fix}`);
  }
  // The value is not shown, since a URL can hold a password.
  if (endpoint && !isHttpUrl(wordIn(env, endpoint) ?? ''))
    throw new Error(`${endpoint} must be an http or https URL, such as http://collector:4318`);
  for (const name of PEM_FILES.flatMap((suffix) => exporterVariable(env, suffix) ?? [])) {
    try {
      readFileSync(env[name] as string);
    } catch (error) {
      throw new Error(`${name} must name a file that can be read (${(error as NodeJS.ErrnoException).code})`);
    }
  }
}

function samplingIn(env: Environment): Pick<TraceSettings, 'ratio' | 'isParentBased'> {
  const name = wordIn(env, 'OTEL_TRACES_SAMPLER') ?? 'parentbased_always_on';
  const isParentBased = name.startsWith(PARENT_BASED);
  const sampler = isParentBased ? name.slice(PARENT_BASED.length) : name;
  if (!SAMPLERS.includes(sampler)) {
    const offered = `${SAMPLERS.join(', ')}, or one of those after ${PARENT_BASED}`;
    throw new Error(`OTEL_TRACES_SAMPLER must be ${offered}, not ${JSON.stringify(name)}`);
  }
  if (sampler !== 'traceidratio') return { isParentBased, ratio: sampler === 'always_on' ? 1 : 0 };
  const ratio = Number(wordIn(env, 'OTEL_TRACES_SAMPLER_ARG') ?? 1);
  if (!(ratio >= 0 && ratio <= 1)) throw new Error('OTEL_TRACES_SAMPLER_ARG must be a number from 0 to 1');
  return { isParentBased, ratio };
}

/** The name of the variable that is in force: the one for traces, or else the one for every signal. */
function exporterVariable(env: Environment, suffix: string): string | undefined {
  return [`OTEL_EXPORTER_OTLP_TRACES_${suffix}`, `OTEL_EXPORTER_OTLP_${suffix}`].find((name) =>
    wordIn(env, name),
  );
}

/** An empty variable counts as unset. */
function wordIn(env: Environment, name: string): string | undefined {
  return env[name]?.trim().toLowerCase() || undefined;
}

function countIn(env: Environment, name: string): number | undefined {
  const word = wordIn(env, name);
  if (word === undefined) return undefined;
  const count = Number(word);
  if (Number.isInteger(count) && count >= 1 && count <= MAX_COUNT) return count;
  throw new Error(`${name} must be a whole number from 1 to ${MAX_COUNT}`);
}

function isHttpUrl(text: string): boolean {
  return /^https?:\/\//.test(text) && URL.canParse(text);
}
