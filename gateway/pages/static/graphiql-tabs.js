// GraphiQL's tabs share one set of editors, and so one undo history and one place for answers.
// It has no setting for that, so this keeps them apart through its public hooks.

const { React, GraphiQL } = globalThis;

// A new object each time that another tab is shown.
let visit = { id: null };
let showAnswer, tabs;
// By tab id.
const lastRuns = new Map();
const unseenAnswers = new Map();

/** Renders nothing. It must be inside GraphiQL, and always mounted. */
export function SeparateTabs() {
  const context = GraphiQL.React.useEditorContext({ nonNull: true });
  const { stop } = GraphiQL.React.useExecutionContext({ nonNull: true });
  const { id } = context.tabs[context.activeTabIndex];
  useOwnText(context.queryEditor, "query", id, context.updateActiveTabValues);
  useOwnText(context.variableEditor, "variables", id, context.updateActiveTabValues);
  useOwnText(context.headerEditor, "headers", id, context.updateActiveTabValues);
  React.useLayoutEffect(() => {
    tabs = context.tabs;
    showAnswer = (response) => {
      context.responseEditor.setValue(response);
      context.updateActiveTabValues({ response });
    };
  });
  React.useLayoutEffect(() => {
    visit = { id };
    // GraphiQL stops a subscription for a click on a tab, but not for a new tab.
    stop();
    if (unseenAnswers.has(id)) showAnswer(unseenAnswers.get(id));
    unseenAnswers.delete(id);
  }, [id]);
  return null;
}

/** A closed tab cannot be opened again, so this asks first, unless it is one of `examples`. */
export function mayClose(index, examples) {
  const { title, query, variables, headers } = tabs[index];
  const written = [examples.includes(query) ? "" : query, variables, headers];
  return !written.some((text) => text?.trim()) || confirm(`Close ${title}, and lose its text?`);
}

/** Settles like `answer` if the tab is still shown. Otherwise that tab gets it directly. */
export async function inItsOwnTab(answer) {
  const started = visit;
  lastRuns.set(started.id, answer);
  const response = await answer.catch(({ message }) => ({ errors: [{ message }] }));
  if (visit === started) return response;
  if (lastRuns.get(started.id) === answer) {
    const text = JSON.stringify(response, null, 2);
    if (visit.id === started.id) showAnswer(text);
    else unseenAnswers.set(started.id, text);
  }
  return new Promise(() => {});
}

function useOwnText(editor, property, id, update) {
  const histories = React.useRef(new Map()).current;
  React.useLayoutEffect(() => {
    if (!editor) return;
    const left = histories.get(id);
    if (left?.text === editor.getValue()) editor.setHistory(left.history);
    else editor.clearHistory();
    // A change of tab calls setValue.
    const keepHistory = (_, { origin }) => {
      if (origin !== "setValue") return;
      histories.set(id, { text: editor.getValue(), history: editor.getHistory() });
    };
    editor.on("beforeChange", keepHistory);
    return () => editor.off("beforeChange", keepHistory);
  }, [editor, id]);
  React.useEffect(() => {
    // GraphiQL waits 100 ms, and loses the edit if the tab changes meanwhile.
    const keepText = (_, change) => {
      // Without the old operation's name, the title follows the text.
      const name = property === "query" && { operationName: null };
      if (change && change.origin !== "setValue") update({ [property]: editor.getValue(), ...name });
    };
    editor?.on("change", keepText);
    return () => editor?.off("change", keepText);
  }, [editor, update]);
}
