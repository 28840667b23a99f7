import { ConfigurationError } from '../../../errors/src/index.js';
import { jsonSchemaOf } from './input-schema.js';
import { callTool, findTool, lookUp, type ToolDescription, type ToolTask } from './tool-catalogue.js';

const PLACE = 'ToolExecutor.offer';

/** The tools that one model may use. An offer knows no other tool. */
export interface ToolOffer {
  /** Each offered tool, with its input as JSON Schema, to hand to the model. */
  list(): ToolDescription[];
  /** Runs the call that the model asked for. A name that was not offered is a 404 `UNKNOWN_TOOL`. */
  call(name: string, input?: unknown, options?: { readonly signal?: AbortSignal }): Promise<unknown>;
}

/** `offered` is asked at each use, since an offer may be made in a constructor, before the tools are known. */
export function createOffer(offered: () => ReadonlyMap<string, ToolTask>): ToolOffer {
  return {
    list: () => [...offered().values()].map(describeTool),
    call: async (name, input, { signal } = {}) => callTool(findTool(offered(), name), input, signal),
  };
}

/** The tools that have these ids. The ids come from the app, so a wrong one is a bug. */
export function pickTools(
  tools: ReadonlyMap<string, ToolTask>,
  ids: readonly string[],
): ReadonlyMap<string, ToolTask> {
  const picked = new Map(ids.map((id) => [id, lookUp(tools, 'tool', id, PLACE)]));
  for (const { name, callbackWithinMs } of picked.values())
    if (callbackWithinMs !== undefined)
      throw new ConfigurationError(
        `${PLACE}: the tool "${name}" ends by a callback, so a model cannot wait for it; offer a tool that submits it.`,
      );
  return picked;
}

function describeTool({ name, description, input }: ToolTask): ToolDescription {
  return { id: idForModel(name), description, inputSchema: jsonSchemaOf(input, `The tool "${name}"`) };
}

/** A provider refuses the whole request for one name that it does not like. */
function idForModel(id: string): string {
  if (/^[\w-]{1,64}$/.test(id)) return id;
  throw new ConfigurationError(
    `The tool "${id}": a model's provider takes only letters, digits, _ and -, 64 at most; rename it, as to "${id.replaceAll(/[^\w-]/g, '_').slice(0, 64)}".`,
  );
}
