//! The macro behind `#[derive(ensue::Event)]`. Depend on `ensue`, which exports it.

mod attributes;
mod enums;
mod stream;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Data, DeriveInput, Error, Fields, Generics, Result, parse_macro_input, parse_quote};

use self::{attributes::EventAttributes, stream::StreamTemplate};

/// Makes a struct an `Event`, or an enum an `EventSet` with one event type for each variant.
///
/// | In `#[event(…)]` | On | Meaning |
/// |---|---|---|
/// | `type = "order.placed"` | A struct, or a variant | The type that the events are stored under |
/// | `stream = "order-{id}"` | A struct, an enum, or a variant | The events' stream, with fields in braces |
#[proc_macro_derive(Event, attributes(event))]
pub fn derive_event(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    let expanded = match &input.data {
        Data::Struct(data) => expand_struct(&input, &data.fields),
        Data::Enum(data) => enums::expand(&input, data),
        Data::Union(_) => Err(Error::new_spanned(&input.ident, "an event is a struct or an enum")),
    };
    expanded.unwrap_or_else(Error::into_compile_error).into()
}

fn expand_struct(input: &DeriveInput, fields: &Fields) -> Result<TokenStream> {
    let (name, own) = (&input.ident, EventAttributes::parse(&input.attrs)?);
    attributes::refuse_on_fields(fields)?;
    let event_type = own.event_type.ok_or_else(|| attributes::missing_type(name))?;
    let stream =
        own.stream.as_ref().map(|text| StreamTemplate::parse(text)?.expand(name, fields)).transpose()?;
    let stream = stream.map(|(pattern, stream)| {
        quote! {
            fn stream(&self) -> ::core::option::Option<::std::string::String> {
                let Self #pattern = self;
                #stream
            }
        }
    });
    let generics = with_event_bounds(&input.generics);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        impl #parameters ::ensue::Event for #name #arguments #bounds {
            const TYPE: &'static str = #event_type;
            #stream
        }
    })
}

/// Makes a generic type an event only for those of its arguments that can be stored.
fn with_event_bounds(generics: &Generics) -> Generics {
    let mut generics = generics.clone();
    if !generics.params.is_empty() {
        generics.make_where_clause().predicates.push(parse_quote! {
            Self: ::ensue::__derive::serde::Serialize
                + ::ensue::__derive::serde::de::DeserializeOwned
                + ::core::marker::Send
                + 'static
        });
    }
    generics
}
