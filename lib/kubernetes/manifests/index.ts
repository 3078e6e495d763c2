import { admissionManifests } from './admission.ts';
import { daemonSetAgentManifests, systemdAgentManifests } from './agent.ts';
import type { Manifest } from './manifest.ts';
import { namespaceManifest } from './namespace.ts';
import { manifestsYaml } from './yaml.ts';

export { admissionManifests } from './admission.ts';
export { daemonSetAgentManifests, systemdAgentManifests } from './agent.ts';
export type { Manifest } from './manifest.ts';
export { namespaceManifest } from './namespace.ts';
export { manifestsYaml } from './yaml.ts';
