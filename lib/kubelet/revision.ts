import type { KubeletFields } from '../model/stored/kubelet-annotations.ts';
import { canonicalJson, hashText } from '../util/hash.ts';

export const KUBELET_TYPE = { apiVersion: 'kubelet.config.k8s.io/v1beta1', kind: 'KubeletConfiguration' };

/** The file that the kubelet reads. JSON, because its YAML reader takes `no` and `on` for booleans. */
export function kubeletText(fields: KubeletFields): string {
  return `${canonicalJson({ ...fields, ...KUBELET_TYPE }, 2)}\n`;
}

export const revisionOfText = (text: string): string => hashText(text);

export const kubeletRevision = (fields: KubeletFields): string => revisionOfText(kubeletText(fields));

/** The reverse of `kubeletText`. */
export function fieldsOfText(text = '{}'): KubeletFields {
  const { apiVersion, kind, ...fields } = JSON.parse(text) as KubeletFields;
  return fields;
}
