const LAST_WORDS =
  /"command failed"|"Failed to (start ContainerManager|listen and serve)"|^Error: |^panic: |^F\d{4} /;
const KLOG_HEADER = /^[IWEF]\d{4} [\d:.]+ +\d+ \S+\] /;
const ERROR_VALUE = /(?:\berr=|"err":)"((?:[^"\\]|\\.)*)/;
// A validation error ends with the whole configuration, which may hold credentials.
const CONFIGURATION_DUMP = /, path: &.*/;

/** The kubelet's reason for its last exit, from its log in text or JSON. */
export function exitReasonIn(log: string): string | undefined {
  const line = log.split('\n').findLast((candidate) => LAST_WORDS.test(candidate));
  if (line === undefined) return undefined;
  const reason = ERROR_VALUE.exec(line)?.[1]?.replace(/\\(["\\])/g, '$1') ?? line.replace(KLOG_HEADER, '');
  return reason.replace(CONFIGURATION_DUMP, '').slice(0, 500);
}
