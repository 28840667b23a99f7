// Built-in functions of PostgreSQL, MySQL and MariaDB that change nothing. Any other might be `debit(…)`.
const FUNCTIONS = `
abbrev abs acos acosd acosh add_months adddate addtime aes_decrypt aes_encrypt against age any_value area
array_agg array_append array_cat array_dims array_fill array_length array_lower array_ndims array_position
array_positions array_prepend array_remove array_replace array_to_json array_to_string array_to_tsvector
array_upper ascii asin asind asinh atan atan2 atan2d atand atanh avg benchmark bin bin_to_uuid bit_and
bit_count bit_length bit_or bit_xor bool_and bool_or bound_box broadcast btrim cardinality cast cbrt ceil
ceiling center char_length character_length chr clock_timestamp coalesce coercibility col_description
collation column_check column_exists column_json column_list compress concat concat_ws connection_id conv
convert convert_from convert_to convert_tz corr cos cosd cosh cot cotd count covar_pop covar_samp crc32
crc32c crypt cume_dist curdate current_database current_date current_schema current_schemas
current_setting current_time current_timestamp current_user currval curtime database date date_add
date_bin date_format date_part date_sub date_trunc datediff datemultirange daterange day dayname
dayofmonth dayofweek dayofyear decode decode_histogram degrees dense_rank des_decrypt des_encrypt diagonal
diameter digest div elt encode encrypt enum_first enum_last enum_range every exp export_set extract
extractvalue factorial family field find_in_set first_value floor format format_type found_rows
from_base64 from_days from_unixtime gcd gen_random_uuid gen_salt generate_series generate_subscripts
get_bit get_byte get_current_ts_config getdatabaseencoding greatest group_concat grouping
has_table_privilege hashtext height hex host hostmask hour if ifnull inet6_aton inet6_ntoa inet_aton
inet_client_addr inet_client_port inet_merge inet_ntoa inet_same_family inet_server_addr inet_server_port
initcap insert instr int4range int8range is_ipv4 is_ipv4_compat is_ipv4_mapped is_ipv6 is_normalized
isclosed isempty isfinite ishorizontal isnull isopen isparallel isperp isvertical json_agg json_array
json_array_append json_array_elements json_array_elements_text json_array_insert json_array_length
json_arrayagg json_build_array json_build_object json_compact json_contains json_contains_path json_depth
json_detailed json_each json_each_text json_equals json_exists json_extract json_extract_path
json_extract_path_text json_insert json_keys json_length json_loose json_merge json_merge_patch
json_merge_preserve json_normalize json_object json_object_agg json_object_keys json_objectagg
json_overlaps json_populate_record json_populate_recordset json_pretty json_query json_quote json_remove
json_replace json_scalar json_search json_serialize json_set json_strip_nulls json_table json_to_record
json_to_recordset json_to_tsvector json_type json_typeof json_unquote json_valid json_value jsonb_agg
jsonb_array_elements jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object
jsonb_each jsonb_each_text jsonb_extract_path jsonb_extract_path_text jsonb_insert jsonb_object
jsonb_object_agg jsonb_object_keys jsonb_path_exists jsonb_path_exists_tz jsonb_path_match
jsonb_path_match_tz jsonb_path_query jsonb_path_query_array jsonb_path_query_array_tz
jsonb_path_query_first jsonb_path_query_first_tz jsonb_path_query_tz jsonb_populate_record
jsonb_populate_recordset jsonb_pretty jsonb_set jsonb_set_lax jsonb_strip_nulls jsonb_to_record
jsonb_to_recordset jsonb_to_tsvector jsonb_typeof justify_days justify_hours justify_interval lag last_day
last_insert_id last_value lastval lcase lcm lead least left length lengthb levenshtein like line ln
load_file localtime localtimestamp locate log log10 log2 lower lower_inc lower_inf lpad lseg ltrim
macaddr8_set7bit make_date make_interval make_set make_time make_timestamp make_timestamptz makeaclitem
makedate maketime masklen match max md5 median microsecond mid min min_scale minute mod mode month
monthname multirange mxid_age name_const natural_sort_key netmask network normalize notlike now npoints
nth_value ntile nullif num_nonnulls num_nulls nummultirange numnode numrange nvl nvl2 obj_description oct
octet_length old_password ord overlaps overlay parse_ident password pclose percent_rank percentile_cont
percentile_disc period_add period_diff pg_backend_pid pg_column_size pg_current_xact_id pg_database_size
pg_is_in_recovery pg_relation_size pg_size_pretty pg_sleep pg_table_is_visible pg_total_relation_size
pg_typeof phraseto_tsquery pi plainto_tsquery point popen position pow power quarter querytree quote
quote_ident quote_literal quote_nullable radians radius rand random random_bytes range_agg
range_intersect_agg range_merge rank regexp_count regexp_instr regexp_like regexp_match regexp_matches
regexp_replace regexp_split_to_array regexp_split_to_table regexp_substr regr_avgx regr_avgy regr_count
regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy repeat replace reverse right round row_count
row_number row_security_active row_to_json rpad rtrim scale schema schemas sec_to_time second session_user
set_bit set_byte set_config set_masklen setweight sformat sha sha1 sha2 sha224 sha256 sha384 sha512
shobj_description sign similarity sin sind sinh sleep slope soundex space split_part sqrt starts_with
statement_timestamp std stddev stddev_pop stddev_samp str_to_date strcmp string_agg string_to_array
string_to_table strip strpos subdate substr substring substring_index subtime sum sys_guid sysdate
system_user tan tand tanh text time time_format time_to_sec timediff timeofday timestamp timestampadd
timestampdiff timezone to_ascii to_base64 to_char to_date to_days to_hex to_json to_jsonb to_number
to_regclass to_regtype to_seconds to_timestamp to_tsquery to_tsvector transaction_timestamp translate trim
trim_array trim_scale trunc truncate ts_debug ts_delete ts_filter ts_headline ts_lexize ts_parse ts_rank
ts_rank_cd ts_rewrite ts_token_type tsmultirange tsquery_phrase tsrange tstzmultirange tstzrange
txid_current ucase unaccent uncompress uncompressed_length unhex unistr unix_timestamp unnest updatexml
upper upper_inc upper_inf user utc_date utc_time utc_timestamp uuid uuid_generate_v1 uuid_generate_v4
uuid_generate_v5 uuid_short uuid_to_bin uuidv4 uuidv7 var_pop var_samp variance version
websearch_to_tsquery week weekday weekofyear width width_bucket word_similarity xml xml_is_well_formed
xml_is_well_formed_content xml_is_well_formed_document xmlagg xmlcomment xmlexists xmlvalidate xpath
xpath_exists year yearweek`;

/** Words of the grammar, and types, that a bracket can follow. */
const KEYWORDS = `
select from where and or not in exists any all some as on using join lateral values value over filter
group by within having when then else case between is like ilike distinct union intersect except limit
offset with recursive materialized array row rows rollup cube sets partition index key interval of for to
columns tablesample system bernoulli repeatable zone div xor regexp rlike binary explain char character
varchar varying decimal numeric float bit datetime timestamptz vector`;

const NAMES = new Set(`${FUNCTIONS}${KEYWORDS}`.split(/\s/));
/** The catalogue's readers, and spatial functions. */
const FAMILIES = /^(pg_get_|st_)/;

export function isHarmlessFunction(name: string): boolean {
  const bare = name.replace(/^pg_catalog\./, '');
  return NAMES.has(bare) || FAMILIES.test(bare);
}
