//! Turns a template such as `order-{id}` into the code that names an event's stream.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{Error, Fields, Ident, Index, LitStr, Member, Result, ext::IdentExt, parse::Parser};

pub(crate) struct StreamTemplate {
    /// The template as a format string, with its fields' names taken out.
    format: String,
    /// The way to each field in braces, such as `order` and then `id`.
    paths: Vec<Vec<Member>>,
    span: Span,
}

impl StreamTemplate {
    pub(crate) fn parse(literal: &LitStr) -> Result<Self> {
        let (text, span) = (literal.value(), literal.span());
        if text.is_empty() {
            return Err(Error::new(
                span,
                "a stream cannot be empty; leave `stream` out for events that have none",
            ));
        }
        let (mut format, mut paths, mut rest) = (String::new(), Vec::new(), text.as_str());
        while let Some(start) = rest.find(['{', '}']) {
            let (before, braced) = rest.split_at(start);
            format += before;
            if braced.starts_with("{{") || braced.starts_with("}}") {
                format += &braced[..2];
                rest = &braced[2..];
                continue;
            }
            let (inside, after) =
                braced.strip_prefix('{').and_then(|open| open.split_once('}')).ok_or_else(|| {
                    Error::new(
                        span,
                        "a brace in the stream has no partner; write `{{` or `}}` for the brace itself",
                    )
                })?;
            let (path, style) = inside.split_at(inside.find(':').unwrap_or(inside.len()));
            paths.push(path.split('.').map(|name| member(name.trim(), span)).collect::<Result<_>>()?);
            format += &format!("{{{style}}}");
            rest = after;
        }
        Ok(Self { format: format + rest, paths, span })
    }

    /// Returns a pattern that binds the fields of a struct or a variant, and the expression that makes the stream from
    /// them. If the only field has no name, the template's names are those of that field's own fields.
    pub(crate) fn expand(&self, owner: &Ident, fields: &Fields) -> Result<(TokenStream, TokenStream)> {
        let members = Vec::from_iter(fields.members());
        let (mut bound, mut values) = (Vec::new(), Vec::new());
        let binding = |member: &Member| {
            let place = members.iter().position(|other| name_of(other) == name_of(member))?;
            Some((place, Ident::new(&format!("field_{place}"), self.span)))
        };
        for path in &self.paths {
            let ((place, name), inner) = match (binding(&path[0]), &members[..]) {
                (Some(found), _) => (found, &path[1..]),
                (None, [Member::Unnamed(_)]) => ((0, Ident::new("field_0", self.span)), &path[..]),
                (None, _) => return Err(self.unknown_field(owner, &path[0], &members)),
            };
            values.push(quote_spanned!(self.span=> #name #(.#inner)*));
            if !bound.iter().any(|(other, _)| *other == place) {
                bound.push((place, name));
            }
        }
        let bound = bound.iter().map(|(place, name)| {
            let member = &members[*place];
            quote!(#member: #name)
        });
        let format = LitStr::new(&self.format, self.span);
        let stream = match self.paths[..] {
            [] => {
                let text = self.format.replace("{{", "{").replace("}}", "}");
                quote!(::std::string::String::from(#text))
            }
            _ => quote_spanned!(self.span=> ::std::format!(#format, #(#values),*)),
        };
        Ok((quote!({ #(#bound,)* .. }), quote!(::core::option::Option::Some(#stream))))
    }

    fn unknown_field(&self, owner: &Ident, wanted: &Member, members: &[Member]) -> Error {
        let known = match members {
            [] => "it has no fields".to_owned(),
            _ => format!("it has `{}`", Vec::from_iter(members.iter().map(name_of)).join("`, `")),
        };
        let wanted = name_of(wanted);
        Error::new(
            self.span,
            format!("the stream needs the field `{wanted}`, which `{owner}` lacks; {known}"),
        )
    }
}

fn member(name: &str, span: Span) -> Result<Member> {
    if let Ok(index) = name.parse() {
        return Ok(Member::Unnamed(Index { index, span }));
    }
    // A field such as `r#type` may be written without its prefix.
    let ident = syn::parse_str(name).or_else(|_| Ident::parse_any.parse_str(&format!("r#{name}")));
    let mut ident: Ident = ident.map_err(|_| {
        Error::new(span, "each pair of braces in a stream holds a field's name, as in `order-{id}`")
    })?;
    ident.set_span(span);
    Ok(Member::Named(ident))
}

fn name_of(member: &Member) -> String {
    match member {
        Member::Named(name) => name.unraw().to_string(),
        Member::Unnamed(index) => index.to_token_stream().to_string(),
    }
}
