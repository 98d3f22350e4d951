//! Implements `EventSet` for an enum, each of whose variants is one event type.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{DataEnum, DeriveInput, Error, Fields, LitStr, Result, Variant, spanned::Spanned};

use crate::{
    attributes::{self, EventAttributes},
    stream::StreamTemplate,
    with_event_bounds,
};

/// The code for one variant.
struct EventVariant {
    /// The event type that the variant gives itself. A variant that wraps an event may leave it to that event.
    own_type: Option<LitStr>,
    event_type: TokenStream,
    /// The arm of a `match` that gives the variant's stream.
    stream_arm: TokenStream,
}

pub(crate) fn expand(input: &DeriveInput, data: &DataEnum) -> Result<TokenStream> {
    let (name, shared) = (&input.ident, EventAttributes::parse(&input.attrs)?);
    if let Some(event_type) = shared.event_type {
        let cause = "an enum has one event type for each variant; move `type` to the variants";
        return Err(Error::new_spanned(event_type, cause));
    }
    if data.variants.is_empty() {
        return Err(Error::new_spanned(name, "an enum of events needs at least one variant"));
    }
    attributes::refuse_other_tagging(&input.attrs)?;
    let mut variants: Vec<EventVariant> = Vec::new();
    for variant in &data.variants {
        let next = EventVariant::new(variant, shared.stream.as_ref())?;
        if let Some(own) = &next.own_type
            && let Some(earlier) = variants
                .iter()
                .position(|other| other.own_type.as_ref().map(LitStr::value) == Some(own.value()))
        {
            let cause = format!(
                "`{}` has this event type too; give each variant its own",
                data.variants[earlier].ident
            );
            return Err(Error::new_spanned(own, cause));
        }
        variants.push(next);
    }

    let names = data.variants.iter().map(|variant| &variant.ident);
    let types = Vec::from_iter(variants.iter().map(|variant| &variant.event_type));
    let stream_arms = variants.iter().map(|variant| &variant.stream_arm);
    let has_fields = data.variants.iter().map(|variant| !matches!(variant.fields, Fields::Unit));
    // Only the compiler knows the type of an event that a variant wraps, so it does this check.
    let checks = data.variants.iter().enumerate().map(|(index, Variant { ident, .. })| {
        let cause = format!("an earlier variant has the event type of `{ident}`; give each variant its own");
        let is_first = quote!(::ensue::__derive::is_first(types, #index));
        quote_spanned!(ident.span()=> ::core::assert!(#is_first, #cause);)
    });
    let checks = quote!(#(#checks)*);
    let check_now = input
        .generics
        .params
        .is_empty()
        .then(|| quote!(const _: &[&str] = <#name as ::ensue::EventSet>::TYPES;));
    // With the enum's span, the error for a missing `Serialize` points at the enum.
    let to_json = quote_spanned!(name.span()=> ::ensue::__derive::variant_to_json::<Self>);
    let from_json = quote_spanned!(name.span()=> ::ensue::__derive::variant_from_json::<Self>);
    let generics = with_event_bounds(&input.generics);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        impl #parameters ::ensue::EventSet for #name #arguments #bounds {
            const TYPES: &'static [&'static str] = {
                const fn checked(types: &'static [&'static str]) -> &'static [&'static str] { #checks types }
                checked(&[#(#types),*])
            };

            fn event_type(&self) -> &'static str {
                match self { #(Self::#names { .. } => #types,)* }
            }

            fn to_stream(&self) -> ::core::option::Option<::std::string::String> {
                match self { #(#stream_arms,)* }
            }

            fn to_json(&self) -> ::ensue::__derive::JsonResult<::core::option::Option<::std::string::String>> {
                #to_json(self)
            }

            fn from_json(index: usize, json: &str) -> ::ensue::__derive::JsonResult<Self> {
                #from_json(index, [#(#has_fields),*][index].then_some(json))
            }
        }

        #check_now
    })
}

impl EventVariant {
    fn new(variant: &Variant, shared_stream: Option<&LitStr>) -> Result<Self> {
        let Variant { ident: name, fields, attrs, .. } = variant;
        let own = EventAttributes::parse(attrs)?;
        attributes::refuse_other_tagging(attrs)?;
        attributes::refuse_on_fields(fields)?;
        let wrapped = match fields {
            Fields::Unnamed(only) if only.unnamed.len() == 1 && own.event_type.is_none() => {
                let inner = &only.unnamed[0].ty;
                Some(quote_spanned!(inner.span()=> <#inner as ::ensue::Event>))
            }
            _ => None,
        };
        let event_type = match (&own.event_type, &wrapped) {
            (Some(own), _) => own.to_token_stream(),
            (None, Some(inner)) => quote!(#inner::TYPE),
            (None, None) => return Err(attributes::missing_type(name)),
        };
        let (pattern, stream) = match (own.stream.as_ref().or(shared_stream), wrapped) {
            (Some(template), _) => {
                StreamTemplate::parse(template)?.expand(name, fields).map_err(|error| {
                    let advice = r#"Add the field, or give the variant its own `#[event(stream = "…")]`"#;
                    if own.stream.is_some() {
                        error
                    } else {
                        Error::new(error.span(), format!("{error}. {advice}"))
                    }
                })?
            }
            (None, Some(inner)) => (quote!((event)), quote!(#inner::stream(event))),
            (None, None) => (quote!({ .. }), quote!(::core::option::Option::None)),
        };
        Ok(Self { own_type: own.event_type, event_type, stream_arm: quote!(Self::#name #pattern => #stream) })
    }
}
