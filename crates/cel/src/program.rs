//! Declaring variables, compiling, and running.

use std::fmt;

use crate::error::{CompileError, EvalError, Refusal};
use crate::eval::Machine;
use crate::outline::{self, Outline};
use crate::plan::Node;
use crate::syntax::Expr;
use crate::types::Type;
use crate::usage::Usage;
use crate::value::Value;
use crate::{check, syntax};

/// The variables that expressions may use.
#[derive(Clone, Debug)]
pub struct Environment {
    variables: Vec<(&'static str, Type)>,
}

impl Environment {
    /// Declares variables. [`Program::evaluate`] takes their values in this order.
    pub fn new(variables: impl IntoIterator<Item = (&'static str, Type)>) -> Self {
        Self { variables: variables.into_iter().collect() }
    }

    /// Parses and checks an expression. The caller decides which [`Program::result_type`] will do.
    pub fn compile(&self, source: &str) -> Result<Program, CompileError> {
        let compiled = syntax::parse(source).and_then(|tree| Program::of_tree(&tree, source, &self.variables));
        compiled.map_err(|refusal| refusal.locate(source))
    }

    /// The logic of an expression that compiles to a boolean.
    pub fn outline(&self, source: &str) -> Result<Outline, CompileError> {
        let tree = syntax::parse(source).map_err(|refusal| refusal.locate(source))?;
        Ok(outline::of(&tree, &self.variables))
    }
}

/// A checked expression, ready to run.
#[derive(Clone)]
pub struct Program {
    source: String,
    plan: Node,
    result_type: Type,
    usage: Usage,
}

impl Program {
    pub(crate) fn of_tree(tree: &Expr, source: &str, variables: &[(&'static str, Type)]) -> Result<Self, Refusal> {
        let (plan, result_type) = check::check(tree, variables)?;
        Ok(Self { source: source.to_owned(), plan, result_type, usage: Usage::of(tree) })
    }

    /// The static type. A part that passed through `dyn` can still yield a value of another type.
    pub fn result_type(&self) -> &Type {
        &self.result_type
    }

    /// Runs the expression on the variables' values, given in the order of their declaration.
    pub fn evaluate<'a>(&'a self, variables: &[Value<'a>]) -> Result<Value<'a>, EvalError> {
        Machine::new(variables).eval(&self.plan)
    }

    /// What running the expression costs, whether or not it succeeds. Counting stops once it passes
    /// [`COST_LIMIT`](crate::COST_LIMIT).
    pub fn cost<'a>(&'a self, variables: &[Value<'a>]) -> u64 {
        let mut machine = Machine::new(variables);
        drop(machine.eval(&self.plan));
        machine.cost()
    }

    /// Whether `.field`, `.?field` or `has(_.field)` appears anywhere. `['field']` does not count, as it
    /// does not when the server decides whether to supply selectors.
    pub fn selects(&self, field: &str) -> bool {
        self.usage.selects(field)
    }

    /// The same, for a field selected directly from `variable`.
    pub fn selects_from(&self, variable: &str, field: &str) -> bool {
        self.usage.selects_from(variable, field)
    }

    /// False only if the result cannot depend on `variable.field`.
    pub fn may_read(&self, variable: &str, field: &str) -> bool {
        self.usage.may_read(variable, field)
    }

    /// Whether a function or method of this name is called anywhere.
    pub fn calls(&self, function: &str) -> bool {
        self.usage.calls(function)
    }

    /// The distinct string literals, sorted.
    pub fn string_literals(&self) -> impl Iterator<Item = &str> {
        self.usage.string_literals()
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.source).finish()
    }
}
