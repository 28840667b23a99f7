/** Tool ids with their methods' types, such as `{ charge: Payments['charge'] }`. */
export type ToolSignatures<Tools> = { readonly [Id in keyof Tools]: (input: never) => unknown };

export type UntypedTools = Record<string, (input: unknown) => unknown>;

export type InputOf<Tool> = Tool extends (input: infer Input) => unknown
  ? [Input] extends [never]
    ? unknown
    : Input
  : never;

/** A tool's input, which may be left out only if its method allows that, and then the options. */
export type InputAnd<Tool, Options> =
  undefined extends InputOf<Tool>
    ? [input?: InputOf<Tool>, options?: Options]
    : [input: InputOf<Tool>, options?: Options];

type ValueOf<Returned> = Returned extends { forEach(next: (value: infer Value) => void): Promise<void> }
  ? Value
  : Returned extends AsyncGenerator<infer Value>
    ? Value[]
    : Awaited<Returned>;

export type ResultOf<Tool> = Tool extends (input: never) => infer Returned ? ValueOf<Returned> : never;

type Results<Tools, Steps> = { readonly [Name in keyof Steps]: ResultOf<Tools[Steps[Name] & keyof Tools]> };

/** `unknown` would swallow the function form, and with it the type of its parameter. */
type Value<Input> = unknown extends Input ? object | string | number | boolean | null : Input;

/** Where the steps are not known by name, the function may say which results it expects. A method's parameter allows that. */
type InputFunction<Steps, Earlier, Input> = string extends keyof Steps
  ? { make(results: Earlier): Input }['make']
  : (results: Earlier) => Input;

interface Step<Tools, Steps, Tool> {
  readonly tool: Tool;
  /** A value, or a function of the results of the steps that it needs. An optional step's result may be missing. */
  readonly input?:
    | InputFunction<
        NoInfer<Steps>,
        NoInfer<Results<Tools, Steps>>,
        NoInfer<InputOf<Tools[Tool & keyof Tools]>>
      >
    | NoInfer<Value<InputOf<Tools[Tool & keyof Tools]>>>;
  /** The steps that must end first. */
  readonly needs?: readonly NoInfer<keyof Steps & string>[];
  /** Its failure makes the plan `partial`, and stops nothing. Default `false`. */
  readonly optional?: boolean;
  /** The tool that undoes it. That one gets `{ input, result }`. */
  readonly compensate?: keyof Tools & string;
}

/** What is not typed fits any compensator. */
type Known<Type> = unknown extends Type ? never : Type;

/** The tools that accept what a step of this tool would give them. */
type CompensatorOf<Tools, Tool> = {
  [Id in keyof Tools & string]: {
    input: Known<InputOf<Tool>>;
    result: Known<ResultOf<Tool>>;
  } extends InputOf<Tools[Id]>
    ? Id
    : never;
}[keyof Tools & string];

/** What a step must have, given its tool. It is apart from `Step`, since nothing can be inferred through a condition. */
type DemandsOf<Tools, Id> = Id extends keyof Tools
  ? { readonly tool: Id; readonly compensate?: CompensatorOf<Tools, Tools[Id]> } & (undefined extends InputOf<
      Tools[Id]
    >
      ? unknown
      : { readonly input: unknown })
  : never;

/** A graph of tool calls. Steps that need nothing of each other run side by side. */
export interface Plan<Tools = UntypedTools, Steps = Record<string, keyof Tools & string>> {
  readonly steps: {
    readonly [Name in keyof Steps]: Step<Tools, Steps, Steps[Name]> & NoInfer<DemandsOf<Tools, Steps[Name]>>;
  };
}

/** What became of one step. */
export interface StepResult<Result = unknown> {
  /** `'unknown'` means that it failed, and its effect may yet land. */
  readonly status: 'succeeded' | 'failed' | 'unknown' | 'skipped' | 'compensated' | 'compensation-failed';
  readonly result?: Result;
  /** Its own failure or, if it had none, that of its compensation. */
  readonly error?: unknown;
  readonly compensationError?: unknown;
  /** Set on an idempotent step that failed, although one of its tries may have had its effect. */
  readonly mayHaveHappened?: true;
}

/** What became of a plan. */
export interface PlanResult<Tools = UntypedTools, Steps = Record<string, keyof Tools & string>> {
  /** `'partial'`: an optional step did not succeed. `'unresolved'`: a required one is `unknown`, so nothing was undone. */
  readonly status: 'succeeded' | 'partial' | 'failed' | 'unresolved';
  readonly steps: { readonly [Name in keyof Steps]: StepResult<Results<Tools, Steps>[Name]> };
}
