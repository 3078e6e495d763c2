import * as z from 'zod';
import { kubeletText, revisionOfText } from '../../kubelet/revision.ts';
import type { KubeApi } from '../../kubernetes/api.ts';
import { ignoring } from '../../kubernetes/errors.ts';
import {
  CONFIG_MAP_KEY,
  NAMESPACE,
  configMapName,
  type KubeletFields,
} from '../../model/stored/kubelet-annotations.ts';
import { orUndefined } from '../../util/problem.ts';
import type { Layer } from '../state.ts';

const configMapSchema = z.object({ data: z.record(z.string(), z.string()).optional() });

/** A revision's content, checked against its name. */
export async function fetchRevision(api: KubeApi, revision: string): Promise<Layer> {
  const name = configMapName(revision);
  const path = `/api/v1/namespaces/${NAMESPACE}/configmaps/${name}`;
  const configMap = await api.request({ path }, configMapSchema).catch(ignoring(404));
  const faulty = (fault: string): Error => new Error(`ConfigMap ${NAMESPACE}/${name} ${fault}`);
  if (!configMap) throw faulty('does not exist');

  const text = configMap.data?.[CONFIG_MAP_KEY];
  if (text === undefined) throw faulty(`has no ${CONFIG_MAP_KEY}`);
  if (revisionOfText(text) !== revision) throw faulty('does not hold the content that its name stands for');
  if (!isKubeletJson(text)) throw faulty('does not hold a KubeletConfiguration as nodesync writes it');
  return { revision, text };
}

/** Accepts only canonical JSON, so that the kubelet cannot find fields in it that the agent did not check. */
const isKubeletJson = (text: string): boolean =>
  orUndefined(() => kubeletText(JSON.parse(text) as KubeletFields)) === text;
