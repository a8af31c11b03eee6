//! Reads a JSON manifest as a stream, and hands each part to the form that it belongs to.

use std::fmt;
use std::io::{self, BufRead, BufReader};
use std::marker::PhantomData;

use serde::de::{self, Deserialize, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::error::Category;

use super::builder::{Builder, Listed};
use super::lines::TOO_LONG;
use super::objects::{Object, S3Listing};
use super::{MAX_LINE, Problem, hub, oci, shards, unsupported};
use crate::dataset::bounded_json::{Bounds, Limit};

/// serde_json's own limit, which it does not apply to the values that it skips.
const MAX_DEPTH: usize = 128;

pub fn read(reader: impl BufRead, builder: &mut Builder) -> Result<(), Problem> {
    let bounds = Bounds::new(MAX_LINE, MAX_DEPTH);
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(bounds.around(reader)));
    let mut sink = Sink {
        builder,
        bounds: &bounds,
        problem: None,
        shape: unsupported::JSON,
    };
    let read = de::Deserializer::deserialize_any(&mut json, Document(&mut sink));
    read.and_then(|()| json.end()).map_err(|error| {
        // serde's own messages quote the text.
        let cause = match error.classify() {
            _ if let Some(problem) = sink.problem.take() => return problem,
            _ if let Some(limit) = bounds.exceeded() => match limit {
                Limit::Length => TOO_LONG,
                Limit::Depth => &format!("it is nested deeper than the limit of {MAX_DEPTH}"),
            },
            Category::Io => return Problem::Unreadable(io::Error::from(error).into()),
            Category::Eof => "the JSON is cut short",
            Category::Syntax => "it is not valid JSON",
            Category::Data => sink.shape,
        };
        sink.refuse(cause)
    })
}

/// Where a form puts its entries.
pub struct Sink<'a, 'b> {
    pub builder: &'a mut Builder<'b>,
    bounds: &'a Bounds,
    /// Why serde was stopped, which it has no way to pass along.
    problem: Option<Problem>,
    /// What to say if a value has the wrong type.
    pub shape: &'static str,
}

impl Sink<'_, '_> {
    pub fn add(&mut self, listed: Listed) -> Result<(), Problem> {
        self.builder.add(self.line(), listed)
    }

    pub fn line(&self) -> u64 {
        self.bounds.line()
    }

    pub fn refuse(&self, cause: impl Into<String>) -> Problem {
        Problem::Line(self.line(), cause.into())
    }

    /// Stops serde, and keeps the reason.
    fn stop<E: de::Error>(&mut self, problem: Problem) -> E {
        self.problem = Some(problem);
        E::custom("refused")
    }
}

struct Document<'s, 'a, 'b>(&'s mut Sink<'a, 'b>);

impl<'de> Visitor<'de> for Document<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a manifest")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, objects: A) -> Result<(), A::Error> {
        Elements::new(self.0, Object::add).visit_seq(objects)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let sink = self.0;
        // An index may have any keys beside its `weight_map`.
        let is_index = shards::is_index_name(&sink.builder.context.file_name);
        let (mut s3, mut image) = (S3Listing::default(), oci::Image::default());
        let (mut is_known, mut other_form) = (is_index, None);
        let mut tree_version = None;
        if is_index {
            sink.shape = shards::SHAPE;
        }
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "weight_map" => {
                    (is_known, sink.shape) = (true, shards::SHAPE);
                    map.next_value_seed(Members::new(sink, shards::add))?;
                }
                _ if is_index => drop(map.next_value::<IgnoredAny>()?),
                "Contents" => {
                    (is_known, s3.has_contents) = (true, true);
                    sink.builder.await_prefix();
                    map.next_value_seed(Elements::new(sink, Object::add))?;
                }
                "Prefix" => (is_known, s3.prefix) = (true, map.next_value()?),
                "RequestCharged" | "KeyCount" => {
                    is_known = true;
                    map.next_value::<IgnoredAny>()?;
                }
                "NextToken" | "NextContinuationToken" | "NextMarker" => {
                    s3.is_cut_short |= map.next_value::<Option<IgnoredAny>>()?.is_some();
                }
                "IsTruncated" => s3.is_cut_short |= map.next_value::<bool>()?,
                "CommonPrefixes" => {
                    let folders = map.next_value::<Option<Vec<IgnoredAny>>>()?;
                    s3.omits_folders = folders.is_some_and(|folders| !folders.is_empty());
                }
                "format_version" => tree_version = Some(map.next_value::<u64>()?),
                "files" => {
                    is_known = true;
                    map.next_value_seed(Members::new(sink, hub::add))?;
                    tree_version.get_or_insert(0);
                }
                "config" => image.config = map.next_value()?,
                "layers" => {
                    is_known = true;
                    let add = |layer, sink: &mut Sink| image.push(layer, sink);
                    map.next_value_seed(Elements::new(sink, add))?;
                }
                other => {
                    other_form = other_form.or(unsupported::by_json_key(other));
                    map.next_value::<IgnoredAny>()?;
                }
            }
        }
        let finish = |sink: &mut Sink| {
            if let Some(form) = other_form.filter(|_| sink.builder.is_untouched()) {
                return Err(sink.refuse(form));
            }
            s3.finish(sink)?;
            if !is_known {
                return Err(sink.refuse(unsupported::JSON));
            }
            hub::check_version(tree_version, sink)?;
            image.finish(sink)
        };
        finish(sink).map_err(|problem| sink.stop(problem))
    }
}

/// Calls a function with each element of an array, and keeps none.
struct Elements<'s, 'a, 'b, T, F>(&'s mut Sink<'a, 'b>, F, PhantomData<T>);

impl<'s, 'a, 'b, T, F: FnMut(T, &mut Sink) -> Result<(), Problem>> Elements<'s, 'a, 'b, T, F> {
    fn new(sink: &'s mut Sink<'a, 'b>, add: F) -> Self {
        Self(sink, add, PhantomData)
    }
}

impl<'de, T, F> DeserializeSeed<'de> for Elements<'_, '_, '_, T, F>
where
    T: Deserialize<'de>,
    F: FnMut(T, &mut Sink) -> Result<(), Problem>,
{
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de, T, F> Visitor<'de> for Elements<'_, '_, '_, T, F>
where
    T: Deserialize<'de>,
    F: FnMut(T, &mut Sink) -> Result<(), Problem>,
{
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        let Self(sink, mut add, _) = self;
        while let Some(element) = elements.next_element()? {
            add(element, sink).map_err(|problem| sink.stop(problem))?;
        }
        Ok(())
    }
}

type AddMember<T> = fn(String, T, &mut Sink) -> Result<(), Problem>;

/// Calls a function with each key and value of an object, and keeps none.
struct Members<'s, 'a, 'b, T>(&'s mut Sink<'a, 'b>, AddMember<T>);

impl<'s, 'a, 'b, T> Members<'s, 'a, 'b, T> {
    fn new(sink: &'s mut Sink<'a, 'b>, add: AddMember<T>) -> Self {
        Self(sink, add)
    }
}

impl<'de, T: Deserialize<'de>> DeserializeSeed<'de> for Members<'_, '_, '_, T> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_map(self)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Members<'_, '_, '_, T> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let Self(sink, add) = self;
        while let Some((key, value)) = members.next_entry()? {
            add(key, value, sink).map_err(|problem| sink.stop(problem))?;
        }
        Ok(())
    }
}
