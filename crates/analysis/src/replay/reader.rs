//! Reads the records of logs in order, and keeps count of what it leaves out.

use keelgate_access::review::{MAX_REVIEW_BYTES, Review, ReviewError};
use memchr::memmem::{self, Finder};
use serde::Deserialize;
use serde_json::Value;

use super::event::Event;
use super::stages::OpenRequests;
use super::wrappers::{self, Content, TextLine};
use super::{Details, Entry, EventError, LineError, Recorded};

type Filter = Box<dyn Fn(&Entry) -> bool>;

/// Turns records into [`Entry`]s. One reader serves all the files of a log, since a request's stages may span two.
pub struct LogReader {
    open: OpenRequests,
    audit_id: Finder<'static>,
    /// Which requests get their [`Details`]. Without it, none gets its time either.
    wants_details: Option<Filter>,
    /// The last message was another program's, and may go on for some lines.
    is_in_other_message: bool,
    /// How many records were read since the last wrapper.
    listed: u64,
    is_partial: bool,
    /// What the log has shown so far.
    pub seen: Seen,
}

/// What a log has shown besides its requests.
#[derive(Debug, Default, Clone, Copy)]
pub struct Seen {
    /// Requests that were turned away before authorization.
    pub turned_away: u64,
    /// Messages of other programs.
    pub other_messages: u64,
    /// Requests from GKE's log.
    pub of_gke: u64,
    /// Requests from a log of AKS's.
    pub of_aks: u64,
    /// Requests with the verb `get` or `list`.
    pub reads: u64,
}

impl Default for LogReader {
    fn default() -> Self {
        Self {
            open: OpenRequests::default(),
            audit_id: Finder::new(b"\"auditID\""),
            wants_details: None,
            is_in_other_message: false,
            listed: 0,
            is_partial: false,
            seen: Seen::default(),
        }
    }
}

impl LogReader {
    /// A reader that also gives each request's time, and the [`Details`] of some, for which it parses them again.
    pub fn with_details(wanted: impl Fn(&Entry) -> bool + 'static) -> Self {
        Self { wants_details: Some(Box::new(wanted)), ..Self::default() }
    }

    /// Adds a JSON record's request to `entries`: always for a review, and for an event only if its request is new.
    pub fn read_json(&mut self, json: &[u8], entries: &mut Vec<Entry>) -> Result<(), LineError> {
        self.listed += 1;
        if self.audit_id.find(json).is_some()
            && let Ok(event) = serde_json::from_slice::<Event>(json)
            && event.is_one()
        {
            return self.add(event, false, || serde_json::from_slice(json), entries);
        }
        let fault = match Review::parse(json) {
            Ok(review) if json.len() <= MAX_REVIEW_BYTES => {
                entries.push(review.into());
                return Ok(());
            }
            Ok(_) => return Err(LineError::TooLong(MAX_REVIEW_BYTES >> 20)),
            Err(ReviewError::Kind(kind)) if kind == "Event" => return self.read_event(json, entries),
            Err(ReviewError::Kind(kind)) if kind == "EventList" => return self.read_empty_list(json),
            Err(fault) => fault,
        };
        match serde_json::from_slice(json).map_or(Ok(None), wrappers::unwrap)? {
            Some(content) => self.read_content(content, entries),
            None if self.is_in_other_message && !wrappers::is_of_an_event(json) => Ok(()),
            None if json.starts_with(b"{") && is_like_event(json) => self.read_event(json, entries),
            None => Err(fault.into()),
        }
    }

    /// The same for a line of text, which may hold several events with tabs between them.
    pub fn read_text(&mut self, line: &[u8], entries: &mut Vec<Entry>) -> Result<(), LineError> {
        match wrappers::text_line(line) {
            TextLine::Message(message) => return self.read_message(message, entries),
            TextLine::Unknown if wrappers::is_of_an_event(line) => return self.read_message(line, entries),
            TextLine::Unknown if !self.is_in_other_message => return Err(LineError::Text),
            TextLine::NextPage => self.is_partial = true,
            TextLine::Frame | TextLine::Unknown => {}
        }
        Ok(())
    }

    /// Reads what is left of an object once the records in its list have been read.
    pub fn read_wrapper(&mut self, json: &[u8], entries: &mut Vec<Entry>) -> Result<(), LineError> {
        let wrapper: Value = serde_json::from_slice(json).map_err(LineError::Wrapper)?;
        let listed = std::mem::take(&mut self.listed);
        self.is_partial |= wrappers::is_partial(&wrapper) && (listed > 0 || wrapper.get("nextForwardToken").is_none());
        self.is_partial |= wrappers::matched(&wrapper).is_some_and(|matched| matched > listed as f64);
        // A request that merely has a field with the name of a list.
        let is_request = ["auditID", "spec"].iter().any(|key| wrapper.get(key).is_some());
        if is_request { self.read_json(json, entries) } else { Ok(()) }
    }

    /// Ends a file, and tells whether it says of itself that there is more to fetch.
    pub fn finish_file(&mut self) -> bool {
        (self.is_in_other_message, self.listed) = (false, 0);
        std::mem::take(&mut self.is_partial)
    }

    /// How many requests the log shows arriving, and no further.
    pub fn unfinished(&self) -> u64 {
        self.open.unfinished
    }

    /// The items of an EventList come as records of their own. So here it has none, or they are no list.
    fn read_empty_list(&self, json: &[u8]) -> Result<(), LineError> {
        let list: Value = serde_json::from_slice(json).map_err(LineError::Wrapper)?;
        if list.get("items").is_none_or(Value::is_null) { Ok(()) } else { Err(EventError::Missing("items").into()) }
    }

    fn read_content(&mut self, content: Content, entries: &mut Vec<Entry>) -> Result<(), LineError> {
        let (event, is_of_gke) = match content {
            Content::Message { text, stream } if stream.contains("audit") => {
                self.seen.of_aks += u64::from(stream.starts_with("kube-audit"));
                return self.read_event(text.as_bytes(), entries);
            }
            Content::Message { text, .. } => {
                let read = self.read_message(text.trim().as_bytes(), entries);
                // A wrapped message is complete, so the next line cannot be a continuation of it.
                self.is_in_other_message = false;
                return read;
            }
            Content::Other => {
                self.seen.other_messages += 1;
                return Ok(());
            }
            Content::Event(event) => (event, false),
            Content::Gke(event) => (event, true),
        };
        *(if is_of_gke { &mut self.seen.of_gke } else { &mut self.seen.of_aks }) += 1;
        let parsed = Event::deserialize(&event).map_err(EventError::from)?;
        self.add(parsed, is_of_gke, || Details::deserialize(&event), entries)
    }

    /// Reads each event among the fields of a message. JSON holds no bare tab, so none is split by this.
    fn read_message(&mut self, message: &[u8], entries: &mut Vec<Entry>) -> Result<(), LineError> {
        let fields = message.split(|byte| *byte == b'\t');
        let mut events = fields.filter(|field| wrappers::is_of_an_event(field)).peekable();
        if events.peek().is_none() {
            self.seen.other_messages += 1;
            self.is_in_other_message = true;
        }
        let mut read = Ok(());
        for field in events {
            let start = field.iter().position(|byte| *byte == b'{').unwrap_or_default();
            read = read.and(self.read_event(field.get(start..).unwrap_or_default(), entries));
        }
        read
    }

    fn read_event(&mut self, json: &[u8], entries: &mut Vec<Entry>) -> Result<(), LineError> {
        let event = serde_json::from_slice(json).map_err(EventError::from)?;
        self.add(event, false, || serde_json::from_slice(json), entries)
    }

    fn add(
        &mut self,
        mut event: Event<'_>,
        is_of_gke: bool,
        details: impl FnOnce() -> serde_json::Result<Details>,
        entries: &mut Vec<Entry>,
    ) -> Result<(), LineError> {
        self.is_in_other_message = false;
        if !self.open.counts(&event) {
            return Ok(());
        }
        if event.never_reached_the_chain() {
            self.seen.turned_away += 1;
            return Ok(());
        }
        let mut entry = Entry {
            impersonation: event.take_impersonation(),
            request: event.take_request()?,
            recorded: event.recorded(),
            via_gateway: event.via_gateway(),
            lacks_groups: is_of_gke,
            status: event.status(),
            time: self.wants_details.as_ref().and_then(|_| event.time()),
            details: None,
            audit_id: Some(event.audit_id.into_owned()),
        };
        self.seen.reads += u64::from(matches!(entry.request.action.verb(), "get" | "list"));
        if self.wants_details.as_ref().is_some_and(|wanted| wanted(&entry)) {
            entry.details = Some(Box::new(details().map_err(EventError::from)?));
        }
        entries.push(entry);
        Ok(())
    }
}

/// Whether a record that is no review was more likely meant as an event, so that its error should say so.
fn is_like_event(json: &[u8]) -> bool {
    [&b"audit.k8s.io/"[..], b"auditID", b"\"requestURI\""].iter().any(|mark| memmem::find(json, mark).is_some())
}

impl From<Review> for Entry {
    fn from(mut review: Review) -> Self {
        let recorded = review.status.take().map(|it| Recorded::Answer { allowed: it.allowed, reason: it.reason });
        Self {
            request: review.into_api_request(),
            impersonation: None,
            recorded,
            audit_id: None,
            via_gateway: false,
            lacks_groups: false,
            status: 0,
            time: None,
            details: None,
        }
    }
}
