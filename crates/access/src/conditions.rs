//! CEL conditions on a request: a webhook's `matchConditions`, or a rule's `when`.

use keelgate_cel::{CompileError, EvalError, Outline, Program, Type, Value};
use keelgate_document::{Field, Location, QUOTE_THE_BANG};

use crate::request::{Action, Identity, Request, UrlAction};
use crate::request_variable::{
    ENVIRONMENT, FIELD_SELECTOR, LABEL_SELECTOR, OpenFields, RequestVariable, VisibleSelectors,
};
use crate::version::KubernetesVersion;

const IDENTITY_FIELDS: [&str; 4] = ["user", "groups", "uid", "extra"];
const ACTION_FIELDS: [&str; 2] = ["resourceAttributes", "nonResourceAttributes"];

/// Why an expression cannot be a condition.
#[derive(Debug, thiserror::Error)]
pub enum ConditionError {
    /// It does not parse or type-check.
    #[error("does not compile: {0}")]
    Compile(CompileError),
    /// Its type is not exactly `bool`.
    #[error("must be of type bool, but is of type {0}")]
    NotBoolean(Type),
}

/// Why a condition has no value for a request.
#[derive(Debug, Clone, thiserror::Error)]
pub enum ConditionFailure {
    /// Such as an absent field, or the cost limit.
    #[error(transparent)]
    Evaluation(#[from] EvalError),
    /// `dyn` can carry another type past the checker.
    #[error("the result is not a boolean")]
    NotBoolean,
}

/// One compiled expression.
#[derive(Debug, Clone)]
pub struct Condition {
    /// The text that was compiled.
    pub expression: String,
    /// Where it stands.
    pub location: Location,
    /// YAML dropped a leading `!` from it.
    pub lost_negation: bool,
    program: Program,
}

impl Condition {
    /// The fix for an expression that goes to a server which lacks `includes`.
    pub(crate) const WITHOUT_INCLUDES: &str = "write `item in list`, or `==` for a single value";

    fn compile(expression: &str, location: Location) -> Result<Self, ConditionError> {
        let program = ENVIRONMENT.compile(expression).map_err(ConditionError::Compile)?;
        if *program.result_type() != Type::Bool {
            return Err(ConditionError::NotBoolean(program.result_type().clone()));
        }
        Ok(Self { expression: expression.to_owned(), location, lost_negation: false, program })
    }

    /// False if it calls a function that came after both the reference and this version of kube-apiserver.
    pub fn compiles_on(&self, version: KubernetesVersion) -> bool {
        version >= KubernetesVersion::CEL_INCLUDES || !self.program.calls("includes")
    }

    fn may_read(&self, fields: &[&str]) -> bool {
        fields.iter().any(|field| self.program.may_read("request", field))
    }

    fn holds(&self, request: &RequestVariable<'_>) -> Result<bool, ConditionFailure> {
        self.program.evaluate(&[Value::record(request)])?.as_bool().ok_or(ConditionFailure::NotBoolean)
    }

    /// Its logic, for analysis.
    pub fn outline(&self) -> Option<Outline> {
        ENVIRONMENT.outline(&self.expression).ok()
    }

    /// Runs one term of an [`Outline`], and gives None if that fails. With `is_open`, the request stands for every name
    /// and namespace, as one on a collection does for a Deny.
    pub fn term_holds(term: &Program, request: &Request, is_open: bool) -> Option<bool> {
        let open = OpenFields { namespace: is_open, name: is_open };
        let variable = RequestVariable::new(request, VisibleSelectors::default(), open);
        term.evaluate(&[Value::record(&variable)]).ok()?.as_bool()
    }

    /// Compiles a field's text, or records why not.
    pub(crate) fn read(field: &Field<'_>) -> Option<Self> {
        let fix = |usual: &str| if field.lost_a_tag() { QUOTE_THE_BANG.to_owned() } else { usual.to_owned() };
        let expression = field.required_text(&fix("write a CEL expression, such as request.user != 'admin'"))?;
        let error = match Self::compile(expression, field.location()) {
            Ok(condition) => return Some(Self { lost_negation: field.lost_a_tag(), ..condition }),
            Err(error) => error,
        };
        let usual = match &error {
            ConditionError::Compile(error) => error.fix.as_deref().unwrap_or("check the CEL at that column"),
            ConditionError::NotBoolean(_) => "compare the value with something, so that the result is true or false",
        };
        field.refuse(&error, fix(usual));
        None
    }
}

/// Conditions that must all hold.
#[derive(Debug, Clone, Default)]
pub struct Conditions {
    conditions: Vec<Condition>,
    selectors: VisibleSelectors,
}

/// What [`Conditions`] make of a request.
#[derive(Debug, Clone)]
pub enum ConditionOutcome<'c> {
    /// All are true.
    Match,
    /// This one is false, whatever the others are.
    Skip(&'c Condition),
    /// None is false, and this one failed.
    Error(&'c Condition, ConditionFailure),
}

impl Conditions {
    /// Compiles expressions that come from no file.
    pub fn compile(expressions: &[&str]) -> Result<Self, ConditionError> {
        expressions.iter().map(|expression| Condition::compile(expression, Location::whole("<expression>"))).collect()
    }

    /// The conditions in order.
    pub fn all(&self) -> &[Condition] {
        &self.conditions
    }

    /// False only if the outcome is the same for everyone.
    pub fn may_read_identity(&self) -> bool {
        self.conditions.iter().any(|condition| condition.may_read(&IDENTITY_FIELDS))
    }

    /// False only if the outcome is the same whatever is asked for.
    pub fn may_read_action(&self) -> bool {
        self.conditions.iter().any(|condition| condition.may_read(&ACTION_FIELDS))
    }

    /// Whether they select a field of this name anywhere, such as a request's `namespace`.
    pub fn select(&self, field: &str) -> bool {
        self.conditions.iter().any(|condition| condition.program.selects(field))
    }

    /// False only if the outcome is the same for every verb.
    pub fn may_read_verb(&self) -> bool {
        self.select("verb") || self.string_literals().any(|text| text == "verb")
    }

    /// True only if these hold wherever `others` do, because each is one of those.
    pub(crate) fn are_among(&self, others: &Self) -> bool {
        self.conditions.iter().all(|own| others.conditions.iter().any(|other| other.expression == own.expression))
    }

    /// True only if no request can satisfy them.
    pub fn is_always_false(&self) -> bool {
        let is_constant = |it: &&Condition| !it.may_read(&IDENTITY_FIELDS) && !it.may_read(&ACTION_FIELDS);
        let any = Request { identity: Identity::default(), action: Action::Url(UrlAction::default()) };
        self.conditions
            .iter()
            .filter(is_constant)
            .any(|it| matches!(it.holds(&RequestVariable::new(&any, self.selectors, OpenFields::default())), Ok(false)))
    }

    /// Every quoted string, among which are the names that the conditions single out.
    pub fn string_literals(&self) -> impl Iterator<Item = &str> {
        self.conditions.iter().flat_map(|condition| condition.program.string_literals())
    }

    /// Evaluates as kube-apiserver does: a false condition outweighs an error in another.
    pub fn evaluate(&self, request: &Request) -> ConditionOutcome<'_> {
        self.evaluate_with(request, OpenFields::default())
    }

    /// False only if they are false whatever the open fields hold.
    pub(crate) fn may_hold(&self, request: &Request, open: OpenFields) -> bool {
        !matches!(self.evaluate_with(request, open), ConditionOutcome::Skip(_))
    }

    fn evaluate_with(&self, request: &Request, open: OpenFields) -> ConditionOutcome<'_> {
        let variable = RequestVariable::new(request, self.selectors, open);
        let mut outcome = ConditionOutcome::Match;
        for condition in &self.conditions {
            match condition.holds(&variable) {
                Ok(false) => return ConditionOutcome::Skip(condition),
                Err(error) if matches!(outcome, ConditionOutcome::Match) => {
                    outcome = ConditionOutcome::Error(condition, error);
                }
                Ok(true) | Err(_) => {}
            }
        }
        outcome
    }
}

impl FromIterator<Condition> for Conditions {
    fn from_iter<I: IntoIterator<Item = Condition>>(conditions: I) -> Self {
        let conditions: Vec<Condition> = conditions.into_iter().collect();
        let selected = |field| conditions.iter().any(|condition| condition.program.selects(field));
        let selectors = VisibleSelectors { fields: selected(FIELD_SELECTOR), labels: selected(LABEL_SELECTOR) };
        Self { conditions, selectors }
    }
}
