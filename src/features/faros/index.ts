import type { Contract } from '../../contract/contract.js';
import type { Manifest } from '../../contract/dot-path.js';
import type { Feature } from '../../core/feature.js';
import { inRuntime, need } from '../../core/rights.js';
import { execSettingsIn } from '../exec/index.js';
import { Activity, resolveMarker } from './activity.js';
import { contractOfTemplate } from './template.js';

const API = { group: 'infrastructure.faros.sh', version: 'v1alpha1', namespaced: false };

/** Faros' Instances, whose contracts are in its Templates, and the marker that its reaper reads. */
export const faros: Feature = {
  builtIn(settings) {
    const { runtimeNamespace, serviceLabels } = settings;
    const { networkPhaseTemplates } = execSettingsIn(settings);
    const kind = { ...API, resource: 'instances', runtimeNamespace, serviceLabels };
    const templates = { kind: { ...kind, resource: 'templates' }, networkPhaseTemplates, contractOf };
    return { kind, templates };
  },

  *rights({ templates, runtimeNamespaces }) {
    const marked = new Map(
      templates.flatMap(({ runtimeResource: it, owner }) =>
        it ? [[`${it.resource}.${it.group}`, { ...it, owner }]] : [],
      ),
    );
    for (const { group, resource, owner } of marked.values()) {
      const place = {
        ...inRuntime(group, resource, runtimeNamespaces),
        chartValue: 'rbac.activityResources',
      };
      yield need(['patch'], place, `the activity of ${owner}`);
    }
  },

  start({ source, activityWrites, metrics }) {
    const activity = new Activity(source, activityWrites);
    const help = 'Writes left out for want of a valid runtimeRef.';
    metrics.counter('sluice_activity_unrecorded_total', help, () => activity.unrecordable);
    return {
      inspect(instance, object) {
        instance.activity = resolveMarker(instance.ref, object, instance.contract);
      },
      onActivity: (instance) => activity.touch(instance),
      onBackgroundActivity: (instance) => activity.touch(instance),
      describe(index, instance) {
        index.activity = activity.summary(instance);
      },
      flush: () => activity.flush(),
    };
  },
};

export function asksForMarker({ runtimeResource }: Contract): boolean {
  return runtimeResource !== undefined;
}

/** A method, and no closure, so that two configs from the same settings are equal. */
function contractOf(this: { networkPhaseTemplates: string[] }, name: string, template?: Manifest): Contract {
  return contractOfTemplate(name, template, this.networkPhaseTemplates.includes(name));
}
